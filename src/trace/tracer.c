/*
 * This owns the parts of a trace, and joins them. Each poll brings the processes up to date, takes
 * one batch from the backlog, and gives its scan and records to the assembler. Probes follow the
 * targets as they fork, exec and map libraries.
 */
#include "trace/tracer.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/each.h"
#include "base/error.h"
#include "base/host.h"
#include "resolve/assembler.h"
#include "resolve/rows/coverage.h"
#include "runtimes/vm.h"
#include "target/descendants.h"
#include "target/status.h"
#include "trace/cgroup_target.h"
#include "trace/goroutines.h"
#include "trace/offspring.h"
#include "trace/probes.h"
#include "trace/answers.h"
#include "trace/totals.h"

#define UPKEEP_NS 1000000000
/* An edge may take this long to reach the backlog, and nothing later must come before it. */
#define EDGE_UNDER_WAY_NS 500000000
/* The backlog holds this many rings' worth, within bounds. */
#define BACKLOG_RINGS 4
#define BACKLOG_LEAST_BYTES (1U << 20)
#define BACKLOG_MOST_BYTES (256U << 20)

struct tracer {
	struct tracer_plan plan;
	struct kernel_symbols *kernel_symbols;
	struct symbols *symbols;
	struct sideband *sideband;
	struct capture *capture;
	struct backlog *backlog;
	struct collector *collector; /* NULL until the trace begins */
	struct processes *processes;
	struct assembler *assembler;
	struct cgroups *cgroups;
	struct cgroup_target cgroup;
	struct goroutines *goroutines; /* NULL unless a target may be a Go program */
	struct probes *probes;	       /* NULL unless an option asks for them */
	GHashTable *targets;	       /* the pids of the processes that may be probed */

	uint64_t epoch_ns;
	uint64_t start_ns;
	uint64_t sideband_ns; /* the processes are up to date as of this time */
	uint64_t upkeep_ns;
	uint64_t cgroup_due_ns;

	uint64_t slice_start_ns;
	struct totals totals;
	uint32_t threads_gone_before_slice;

	struct offspring *offspring;
};

static bool is_target(const struct tracer *tracer, uint32_t pid)
{
	return g_hash_table_contains(tracer->targets, GUINT_TO_POINTER(pid));
}

static void probe_tasks(struct tracer *tracer, uint32_t pid)
{
	struct process *process = processes_peek(tracer->processes, pid);

	if (process && tracer->goroutines)
		goroutines_add(tracer->goroutines, process);
}

static void follow_targets(struct tracer *tracer, const struct sideband_event *event)
{
	bool has_exited = event->kind == SIDEBAND_EXIT && event->tid == event->pid;
	void *pid = GUINT_TO_POINTER(event->pid);

	/*
	 * A leader's exit does not end a process that another of its threads execs, but a fork
	 * does.
	 */
	if (event->kind == SIDEBAND_FORK && event->pid != event->parent_pid) {
		g_hash_table_remove(tracer->targets, pid);
		if (is_target(tracer, event->parent_pid) &&
		    offspring_descent(tracer->offspring, tracer->plan.command_pid) ==
			    FOLLOW_CHILDREN)
			g_hash_table_add(tracer->targets, pid);
	}
	if (!is_target(tracer, event->pid))
		return;
	if (event->kind == SIDEBAND_MAP && tracer->collector)
		probe_tasks(tracer, event->pid);
	if (tracer->goroutines && (has_exited || event->kind == SIDEBAND_EXEC))
		goroutines_remove(tracer->goroutines, event->pid, event->time_ns);
	if (event->kind == SIDEBAND_EXEC && !offspring_is_traced(tracer->offspring, event->pid))
		g_hash_table_remove(tracer->targets, pid);
	if (tracer->probes && (event->kind == SIDEBAND_MAP || event->kind == SIDEBAND_FORK) &&
	    processes_peek(tracer->processes, event->pid))
		probes_update(tracer->probes, event->pid,
			      processes_peek(tracer->processes, event->pid)->space);
}

static void on_sideband(void *context, const struct sideband_event *event)
{
	struct tracer *tracer = context;

	offspring_update(tracer->offspring, event);
	if (processes_update(tracer->processes, event))
		capture_forget_rules(tracer->capture);
	if (tracer->goroutines || tracer->probes)
		follow_targets(tracer, event);
}

static void update_processes(struct tracer *tracer)
{
	tracer->sideband_ns = capture_now_ns();
	sideband_drain(tracer->sideband, on_sideband, tracer);
}

static void on_record(void *context, const struct record_header *record, size_t size_bytes)
{
	struct tracer *tracer = context;

	if (record->pid && record->time_ns >= tracer->sideband_ns)
		update_processes(tracer);
	assembler_add_record(tracer->assembler, record, size_bytes);
	/* The bar for long waits is this slice's, so it must not reach a later one. */
	if (record->kind == RECORD_LONG_WAIT && !backlog_count_edges(tracer->backlog))
		capture_send_waits_from(tracer->capture, assembler_long_wait_ns(tracer->assembler));
}

static GArray *list_threads(void *capture)
{
	return capture_scan(capture, PASS_LIST);
}

static bool is_all_native(const struct tracer_plan *plan)
{
	g_autoptr(GArray) descendants =
		plan->options->children ? descendants_list(plan->processes) : NULL;

	return plan->processes->len && status_are_native(plan->processes) &&
	       (!descendants || status_are_native(descendants));
}

static bool may_run_go(struct tracer *tracer)
{
	const struct tracer_plan *plan = &tracer->plan;
	g_autoptr(GArray) members = cgroup_target_list_processes(&tracer->cgroup);

	return plan->command_pid || plan->options->children ||
	       goroutines_run_in_any(tracer->symbols,
				     plan->processes->len ? plan->processes : members);
}

static bool start_capture(struct tracer *tracer, GError **error)
{
	const struct tracer_plan *plan = &tracer->plan;
	struct capture_plan capture_plan = {
		.options = plan->options,
		.features = plan->features,
		.kernel_symbols = tracer->kernel_symbols,
		.processes = plan->processes,
		.sources = mode_infos[plan->options->mode].sources,
		.command_pid = plan->command_pid,
		.is_all_native = is_all_native(plan),
	};

	if (!cgroup_target_find(&tracer->cgroup, tracer->cgroups, plan->options->cgroup, error))
		return false;
	capture_plan.probes_goroutines = capture_plan.sources & SOURCE_USER_WAITS &&
					 plan->features->has[FEATURE_UPROBES] && may_run_go(tracer);
	if (trace_probing_option(plan->options) && !plan->features->has[FEATURE_UPROBES])
		return fail(error, "%s cannot work here: %s", trace_probing_option(plan->options),
			    feature_infos[FEATURE_UPROBES].limit);
	tracer->capture = capture_create(&capture_plan, error);
	if (!tracer->capture)
		return false;
	cgroup_target_follow(&tracer->cgroup, tracer->capture);
	tracer->assembler = assembler_create(&(struct assembler_plan){
		.options = plan->options,
		.processes = tracer->processes,
		.kernel_symbols = tracer->kernel_symbols,
		.cgroups = tracer->cgroups,
		.answers = answers_writer_of(tracer->capture),
		.lister = { list_threads, tracer->capture },
		.has_uprobes = plan->features->has[FEATURE_UPROBES],
		.capture = tracer->capture,
	});
	if (capture_plan.probes_goroutines)
		tracer->goroutines =
			goroutines_create(tracer->capture, assembler_parked(tracer->assembler),
					  trace_budget(plan->options));
	tracer->backlog = backlog_create(CLAMP(BACKLOG_RINGS * capture_ring_bytes(tracer->capture),
					       BACKLOG_LEAST_BYTES, BACKLOG_MOST_BYTES),
					 error);
	tracer->sideband = tracer->backlog ? sideband_create(error) : NULL;
	return tracer->sideband;
}

/* So that the first stacks of a virtual machine that is running already have its frames. */
static void meet_vms(struct tracer *tracer)
{
	g_autoptr(GArray) met = capture_scan(tracer->capture, PASS_MEET);

	FOR_EACH (const struct thread_snapshot, thread, met) {
		const struct process *process =
			processes_find(tracer->processes, thread->pid, tracer->sideband_ns);
		struct vm *vm = vm_of(process ? process->space : NULL, VM_NOW);
		const struct vm_layout *layout = vm_layout(vm);

		if (!layout)
			continue;
		tables_install_vm(capture_tables(tracer->capture), thread->salted_image, layout);
		vm_prepare_names(vm);
	}
}

static void meet_target(struct tracer *tracer, uint32_t pid)
{
	if (processes_find(tracer->processes, pid, 0))
		g_hash_table_add(tracer->targets, GUINT_TO_POINTER(pid));
}

/* No fork leads from a target to a process that its service manager has started. */
static void probe_cgroup(struct tracer *tracer)
{
	g_autoptr(GArray) members =
		tracer->goroutines && !tracer->plan.processes->len && !tracer->plan.command_pid
			? cgroup_target_list_processes(&tracer->cgroup)
			: NULL;

	for (guint i = 0; members && i < members->len; i++) {
		uint32_t pid = g_array_index(members, uint32_t, i);

		if (is_target(tracer, pid))
			continue;
		meet_target(tracer, pid);
		probe_tasks(tracer, pid);
	}
}

bool tracer_begin(struct tracer *tracer, GError **error)
{
	uint64_t count_ns = tracer->plan.count_events_ns;
	struct collector_plan plan = {
		.options = tracer->plan.options,
		.capture = tracer->capture,
		.backlog = tracer->backlog,
		.goroutines = tracer->goroutines,
		.ending = tracer->plan.ending,
		.collect_ns = count_ns ? count_ns : UPKEEP_NS,
		.long_wait_floor_ns = assembler_long_wait_ns(tracer->assembler),
	};

	update_processes(tracer);
	meet_vms(tracer);
	probe_cgroup(tracer);
	FOR_EACH_VALUE (void, pid, tracer->targets)
		probe_tasks(tracer, GPOINTER_TO_UINT(pid));
	tracer->totals.cost = capture_cost(tracer->capture);
	tracer->epoch_ns = g_get_real_time() * 1000;
	tracer->collector = collector_start(&plan, error);
	if (tracer->collector)
		tracer->start_ns = tracer->slice_start_ns = collector_start_ns(tracer->collector);
	parked_start(assembler_parked(tracer->assembler), tracer->start_ns);
	return tracer->collector;
}

static bool place_probes(struct tracer *tracer, GError **error)
{
	tracer->probes = probes_create(tracer->capture, tracer->symbols, tracer->plan.options);
	FOR_EACH_VALUE (void, pid, tracer->targets)
		if (!probes_add_target(tracer->probes, GPOINTER_TO_UINT(pid),
				       tracer->plan.command_path, error))
			return false;
	return probes_check_functions(tracer->probes, error);
}

struct tracer *tracer_create(const struct tracer_plan *plan, GError **error)
{
	struct tracer *tracer = g_new0(struct tracer, 1);
	struct symbols_options symbols_options = { .debuginfod = plan->options->debuginfod };
	g_autoptr(GArray) descendants = NULL;
	const struct process *command;

	tracer->plan = *plan;
	tracer->offspring = offspring_create(plan->options, plan->processes);
	tracer->kernel_symbols = kernel_symbols_load("/proc/kallsyms");
	tracer->symbols = symbols_create(&symbols_options);
	tracer->processes = processes_create(
		tracer->symbols, offspring_descent(tracer->offspring, plan->command_pid));
	tracer->cgroups = cgroups_create();
	tracer->targets = g_hash_table_new(NULL, NULL);
	if (!start_capture(tracer, error)) {
		tracer_destroy(tracer);
		return NULL;
	}
	FOR_EACH (const uint32_t, pid, plan->processes)
		meet_target(tracer, *pid);
	/* A descendant's mappings are read now, so that its own children inherit them. */
	descendants = offspring_list_traced(tracer->offspring);
	FOR_EACH (const uint32_t, pid, descendants)
		meet_target(tracer, *pid);
	meet_target(tracer, plan->command_pid);
	/* Until its exec, a command has our libc, which it will most likely load again. */
	command = processes_peek(tracer->processes, plan->command_pid);
	if (command)
		space_prepare_names(command->space, LIBC_FUNCTION);
	if (trace_probing_option(plan->options) && !place_probes(tracer, error))
		g_clear_pointer(&tracer, tracer_destroy);
	return tracer;
}

void tracer_end(struct tracer *tracer)
{
	g_clear_pointer(&tracer->collector, collector_destroy);
}

void tracer_destroy(struct tracer *tracer)
{
	if (!tracer)
		return;
	tracer_end(tracer);
	g_clear_pointer(&tracer->goroutines, goroutines_destroy);
	g_clear_pointer(&tracer->probes, probes_destroy);
	g_hash_table_unref(tracer->targets);
	offspring_destroy(tracer->offspring);
	capture_destroy(tracer->capture);
	backlog_destroy(tracer->backlog);
	g_clear_pointer(&tracer->sideband, sideband_destroy);
	assembler_destroy(tracer->assembler);
	cgroups_destroy(tracer->cgroups);
	processes_destroy(tracer->processes);
	symbols_destroy(tracer->symbols);
	kernel_symbols_destroy(tracer->kernel_symbols);
	g_free(tracer);
}

uint64_t tracer_start_ns(const struct tracer *tracer)
{
	return tracer->start_ns;
}

void tracer_fds(const struct tracer *tracer, int fds[TRACER_FDS])
{
	fds[0] = backlog_fd(tracer->backlog);
	/* Between bursts a new process needs no haste, and is dealt with among others. */
	fds[1] = capture_is_sampling(tracer->capture) ? -1 : sideband_fd(tracer->sideband);
}

static gboolean is_forgotten(void *pid, G_GNUC_UNUSED void *unused, void *processes)
{
	return kill(GPOINTER_TO_INT(pid), 0) && errno == ESRCH &&
	       !processes_peek(processes, GPOINTER_TO_UINT(pid));
}

/*
 * Does the upkeep of each second. Processes are kept for the records after `read_ns`, still unread.
 */
static void keep_up(struct tracer *tracer, uint64_t read_ns)
{
	if (tracer->sideband_ns >= tracer->cgroup_due_ns) {
		cgroup_target_follow(&tracer->cgroup, tracer->capture);
		tracer->cgroup_due_ns = tracer->sideband_ns + UPKEEP_NS / 4;
	}
	if (tracer->sideband_ns - tracer->upkeep_ns < UPKEEP_NS)
		return;
	tracer->upkeep_ns = tracer->sideband_ns;
	if (processes_catch_up(tracer->processes))
		capture_forget_rules(tracer->capture);
	processes_sweep(tracer->processes, read_ns);
	/* The record of an exit may have been lost. */
	g_hash_table_foreach_remove(tracer->targets, is_forgotten, tracer->processes);
	if (tracer->goroutines) {
		goroutines_remove(tracer->goroutines, 0, tracer->sideband_ns);
		goroutines_relist(tracer->goroutines, tracer->processes);
	}
	probe_cgroup(tracer);
	if (tracer->probes)
		probes_sweep(tracer->probes);
	sideband_follow_cpus(tracer->sideband);
	capture_follow_cpus(tracer->capture);
}

static void describe(struct tracer *tracer, struct profile *profile, const struct edge *edge)
{
	g_autoptr(GArray) warnings = symbols_take_warnings(tracer->symbols);
	const struct trace_options *options = tracer->plan.options;

	profile->target = profile_string(profile, tracer->plan.target);
	profile->host = profile_string(profile, host_name());
	profile->epoch_ns = tracer->epoch_ns;
	profile->start_ns = tracer->slice_start_ns - tracer->start_ns;
	profile->duration_ns = edge->time_ns - tracer->slice_start_ns;
	profile->thread_count = edge->thread_count - tracer->threads_gone_before_slice;
	profile->untraced_children = offspring_count_untraced(tracer->offspring);
	profile->cpu_count = sysconf(_SC_NPROCESSORS_ONLN);
	profile->omits_waits = options->min_wait_ns || (options->cpus && options->cpus->len);
	profile->has_holds = options->holds;
	profile->has_order = options->lock_order;
	if (options->switch_on && edge->is_last && !edge->switched_on_ns)
		profile_warn_of_gap(profile, GAP_UNSEEN, "anything, as %s was never called.",
				    options->switch_on);
	if (tracer->probes)
		probes_describe(tracer->probes, profile);
	coverage_state(profile, capture_features(tracer->capture), tracer->kernel_symbols);
	if (edge->unhooked_ns > tracer->totals.unhooked_ns &&
	    tables_board(capture_tables(tracer->capture))->has_overflowed)
		profile_warn_of_gap(profile, GAP_UNSEEN,
				    "some threads between bursts, as their number has grown by "
				    "thousands. Trace again, now that they are there.");
	if (capture_has_unseen_calls(tracer->capture))
		profile_warn_of_gap(
			profile, GAP_UNSEEN,
			"the locks of a 32-bit program that began during the trace. Trace again while it runs.");
	for (guint i = 0; i < warnings->len; i++)
		profile_add_warning(profile, warning_at(warnings, i));
}

static struct profile *finish_slice(struct tracer *tracer, const struct scan *scan,
				    struct edge edge)
{
	struct profile *slice;

	edge.time_ns = MAX(edge.time_ns, tracer->slice_start_ns);
	slice = assembler_finish_slice(tracer->assembler, scan, tracer->start_ns, edge.time_ns);
	describe(tracer, slice, &edge);
	totals_advance(&tracer->totals, slice, &edge, capture_cost(tracer->capture));
	if (tracer->goroutines)
		goroutines_describe(tracer->goroutines, slice);
	tracer->slice_start_ns = edge.time_ns;
	tracer->threads_gone_before_slice = edge.thread_count;
	FOR_EACH (const struct thread_snapshot, snapshot, scan->snapshots)
		tracer->threads_gone_before_slice -= snapshot->counted;
	if (edge.renews_ids) {
		assembler_forget_unused(tracer->assembler);
		cgroups_forget(tracer->cgroups);
	}
	return slice;
}

struct profile *tracer_poll(struct tracer *tracer, struct edge *edge)
{
	const struct batch *batch = backlog_take(tracer->backlog);
	struct profile *slice = NULL;

	update_processes(tracer);
	/*
	 * Copies give the kernel its rules, so they jump the queue. Seeing one twice does no harm.
	 */
	backlog_preview_copies(tracer->backlog, on_record, tracer);
	if (tracer->goroutines)
		goroutines_collect(tracer->goroutines,
				   batch ? batch->time_ns
					 : tracer->sideband_ns - EDGE_UNDER_WAY_NS);
	if (!batch) {
		keep_up(tracer, tracer->sideband_ns);
		return NULL;
	}
	assembler_set_clock(
		tracer->assembler,
		(struct trace_clock){ batch->time_ns - MIN(tracer->start_ns, batch->time_ns),
				      collector_unhooked_ns(tracer->collector) });
	if (batch->scan)
		assembler_add_scan(tracer->assembler, batch->scan);
	batch_visit(batch, on_record, tracer);
	if (batch->scan && batch->scan->is_of_long_waits)
		assembler_look_at_waits(tracer->assembler, batch->scan);
	if (batch->edge && batch->scan) {
		*edge = *batch->edge;
		slice = finish_slice(tracer, batch->scan, *edge);
	} else {
		assembler_catch_up(tracer->assembler);
	}
	keep_up(tracer, batch->time_ns);
	backlog_release(tracer->backlog);
	return slice;
}

uint64_t tracer_count_events(const struct tracer *tracer)
{
	return collector_count_events(tracer->collector);
}

void tracer_cut(struct tracer *tracer)
{
	collector_cut(tracer->collector);
}

void tracer_stop(struct tracer *tracer)
{
	collector_stop(tracer->collector);
}
