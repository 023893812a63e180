#include "trace/tracer.h"

#include "profile/trim.h"
#include "resolve/coverage.h"
#include "resolve/deadlocks.h"
#include "resolve/long_waits.h"
#include "resolve/tallies.h"
#include "target/status.h"

#define UPKEEP_NS 1000000000
/* The backlog holds this many rings' worth, within bounds. */
#define BACKLOG_RINGS 4
#define BACKLOG_LEAST_BYTES (1U << 20)
#define BACKLOG_MOST_BYTES (256U << 20)
/* Tallies are turned into rows, which merge and can be trimmed, when there are this many. */
#define FLUSH_AT_TALLIES 20000

struct tracer {
	struct tracer_plan plan;
	struct kernel_symbols *kernel_symbols;
	struct symbols *symbols;
	struct sideband *sideband;
	struct capture *capture;
	struct backlog *backlog;
	struct collector *collector; /* NULL until the trace begins */
	struct processes *processes;
	struct catalog *catalog;
	struct objects *objects;
	struct tallies *tallies;
	struct long_waits *long_waits;
	struct cgroups *cgroups;

	uint64_t epoch_ns;
	uint64_t start_ns;
	uint64_t sideband_ns; /* the processes are up to date as of this time */
	uint64_t upkeep_ns;

	struct profile *slice;
	struct resolver resolver;
	uint64_t slice_start_ns;
	struct lost lost_before_slice;
	uint32_t threads_gone_before_slice;
};

/* The resolver remembers what it has put in a profile, so each has its own. */
static void use_profile(struct tracer *tracer, struct profile *profile)
{
	resolver_clear(&tracer->resolver);
	tracer->slice = profile;
	tracer->resolver = (struct resolver){ .catalog = tracer->catalog,
					      .objects = tracer->objects,
					      .kernel_symbols = tracer->kernel_symbols,
					      .cgroups = tracer->cgroups,
					      .profile = profile };
}

static void on_sideband(void *context, const struct sideband_event *event)
{
	struct tracer *tracer = context;

	if (processes_update(tracer->processes, event))
		capture_forget_rules(tracer->capture);
}

static void update_processes(struct tracer *tracer)
{
	tracer->sideband_ns = capture_now_ns();
	sideband_drain(tracer->sideband, on_sideband, tracer);
}

static void announce(void *context, const struct record_header *record, size_t size_bytes)
{
	struct tracer *tracer = context;

	if (record->time_ns >= tracer->sideband_ns)
		update_processes(tracer);
	catalog_add_record(tracer->catalog, record, size_bytes);
}

static void add_long_wait(struct tracer *tracer, const struct long_wait_record *record)
{
	uint64_t least_ns = long_waits_add(tracer->long_waits, &tracer->resolver, record);

	/* What is long in this slice says nothing of a later one that is being traced by now. */
	if (!backlog_count_edges(tracer->backlog))
		capture_send_waits_from(tracer->capture, least_ns);
}

static void on_record(void *context, const struct record_header *record, size_t size_bytes)
{
	struct tracer *tracer = context;

	if (record->kind == RECORD_TALLY)
		tallies_add(tracer->tallies, &((const struct tally_record *)record)->tally);
	else if (record->kind == RECORD_LONG_WAIT)
		add_long_wait(tracer, (const void *)record);
	else
		announce(tracer, record, size_bytes);
}

static bool is_all_native(const GArray *processes)
{
	for (guint i = 0; i < processes->len; i++)
		if (!status_is_native(g_array_index(processes, uint32_t, i)))
			return false;
	return processes->len;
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
		.is_all_native = is_all_native(plan->processes),
	};

	if (plan->options->cgroup &&
	    !cgroups_find(tracer->cgroups, plan->options->cgroup, &capture_plan.cgroup_id, error))
		return false;
	tracer->capture = capture_create(&capture_plan, error);
	if (!tracer->capture)
		return false;
	tracer->catalog = catalog_create(tracer->processes, capture_tables(tracer->capture),
					 plan->options->max_stack);
	use_profile(tracer, profile_create(plan->options->mode));
	tracer->backlog = backlog_create(CLAMP(BACKLOG_RINGS * capture_ring_bytes(tracer->capture),
					       BACKLOG_LEAST_BYTES, BACKLOG_MOST_BYTES),
					 error);
	tracer->sideband = tracer->backlog ? sideband_create(error) : NULL;
	return tracer->sideband;
}

bool tracer_begin(struct tracer *tracer, GError **error)
{
	uint64_t count_ns = tracer->plan.count_events_ns;
	struct collector_plan plan = {
		.options = tracer->plan.options,
		.capture = tracer->capture,
		.backlog = tracer->backlog,
		.ending = tracer->plan.ending,
		.collect_ns = count_ns ? count_ns : UPKEEP_NS,
		.long_wait_floor_ns = long_waits_least_ns(tracer->long_waits),
	};

	update_processes(tracer);
	tracer->epoch_ns = g_get_real_time() * 1000;
	tracer->collector = collector_start(&plan, error);
	if (tracer->collector)
		tracer->start_ns = tracer->slice_start_ns = collector_start_ns(tracer->collector);
	return tracer->collector;
}

static enum descent descent_of(const struct tracer_plan *plan)
{
	if (plan->processes->len)
		return FOLLOW_NO_CHILDREN;
	return plan->command_pid || trace_has_scope(plan->options) ? FOLLOW_CHILDREN : FOLLOW_ALL;
}

struct tracer *tracer_create(const struct tracer_plan *plan, GError **error)
{
	struct tracer *tracer = g_new0(struct tracer, 1);
	struct symbols_options symbols_options = { .debuginfod = plan->options->debuginfod };

	tracer->plan = *plan;
	tracer->kernel_symbols = kernel_symbols_load("/proc/kallsyms");
	tracer->symbols = symbols_create(&symbols_options);
	tracer->processes = processes_create(tracer->symbols, descent_of(plan));
	tracer->objects = objects_create(tracer->kernel_symbols);
	tracer->tallies = tallies_create();
	tracer->long_waits = long_waits_create(plan->options->long_waits);
	tracer->cgroups = cgroups_create();
	if (!start_capture(tracer, error)) {
		tracer_destroy(tracer);
		return NULL;
	}
	for (guint i = 0; i < plan->processes->len; i++)
		processes_find(tracer->processes, g_array_index(plan->processes, uint32_t, i), 0);
	processes_find(tracer->processes, plan->command_pid, 0);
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
	capture_destroy(tracer->capture);
	backlog_destroy(tracer->backlog);
	g_clear_pointer(&tracer->sideband, sideband_destroy);
	resolver_clear(&tracer->resolver);
	profile_destroy(tracer->slice);
	tallies_destroy(tracer->tallies);
	long_waits_destroy(tracer->long_waits);
	cgroups_destroy(tracer->cgroups);
	catalog_destroy(tracer->catalog);
	objects_destroy(tracer->objects);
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
	fds[1] = sideband_fd(tracer->sideband);
}

static void flush(struct tracer *tracer)
{
	tallies_flush(tracer->tallies, &tracer->resolver);
	if (profile_count_rows(tracer->slice) > tracer->plan.options->max_entries)
		use_profile(tracer, profile_trim(tracer->slice, tracer->plan.options->max_entries));
}

/* `read_ns` is the time up to which records have been read: later ones need their processes. */
static void keep_up(struct tracer *tracer, uint64_t read_ns)
{
	if (tracer->sideband_ns - tracer->upkeep_ns < UPKEEP_NS)
		return;
	tracer->upkeep_ns = tracer->sideband_ns;
	if (processes_catch_up(tracer->processes))
		capture_forget_rules(tracer->capture);
	processes_sweep(tracer->processes, read_ns);
	sideband_follow_cpus(tracer->sideband);
	capture_follow_cpus(tracer->capture);
}

static void add_losses(struct tracer *tracer, struct lost now)
{
	struct lost *before = &tracer->lost_before_slice;
	struct lost *lost = &tracer->slice->lost;

	lost->events += now.events - before->events;
	lost->stacks += now.stacks - before->stacks;
	lost->wait_ns += now.wait_ns - before->wait_ns;
	lost->recursion_misses += now.recursion_misses - before->recursion_misses;
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		lost->layer_ns[layer] += now.layer_ns[layer] - before->layer_ns[layer];
	*before = now;
}

static void describe(struct tracer *tracer, const struct edge *edge)
{
	g_autoptr(GPtrArray) warnings = symbols_take_warnings(tracer->symbols);
	struct profile *profile = tracer->slice;

	profile->target = profile_string(profile, tracer->plan.target);
	profile->epoch_ns = tracer->epoch_ns;
	profile->start_ns = tracer->slice_start_ns - tracer->start_ns;
	profile->duration_ns = edge->time_ns - tracer->slice_start_ns;
	profile->thread_count = edge->thread_count - tracer->threads_gone_before_slice;
	add_losses(tracer, edge->lost);
	coverage_state(profile, capture_features(tracer->capture), tracer->kernel_symbols);
	for (guint i = 0; i < warnings->len; i++)
		profile_warn(profile, "%s", (const char *)warnings->pdata[i]);
}

static void resolve(struct tracer *tracer, const struct scan *scan, uint64_t end_ns)
{
	g_autoptr(GArray) stuck = NULL;

	owners_unmask(&tracer->resolver, scan);
	tallies_flush(tracer->tallies, &tracer->resolver);
	long_waits_flush(tracer->long_waits, &tracer->resolver, tracer->start_ns);
	stuck = owners_find(&tracer->resolver, scan);
	owners_blame(&tracer->resolver, stuck, end_ns);
	deadlocks_find(&tracer->resolver, tracer->capture, scan, stuck);
}

/* Threads that only sleep keep the ids of their stacks in the kernel, for when they wake. */
static void prepare_next_slice(struct tracer *tracer, const GArray *snapshots,
			       const struct edge *edge)
{
	tracer->slice_start_ns = edge->time_ns;
	tracer->threads_gone_before_slice = edge->thread_count;
	for (guint i = 0; i < snapshots->len; i++) {
		const struct thread_snapshot *snapshot = snapshot_at(snapshots, i);

		tracer->threads_gone_before_slice -= snapshot->counted;
		catalog_stack(tracer->catalog, snapshot->user_stack);
		catalog_stack(tracer->catalog, snapshot->kernel_stack);
		catalog_word(tracer->catalog, snapshot->lock);
	}
	if (!edge->renews_ids)
		return;
	catalog_sweep(tracer->catalog, objects_keep);
	objects_sweep(tracer->objects);
	cgroups_forget(tracer->cgroups);
}

static struct profile *finish_slice(struct tracer *tracer, const struct scan *scan,
				    struct edge edge)
{
	struct profile *slice;

	edge.time_ns = MAX(edge.time_ns, tracer->slice_start_ns);
	resolve(tracer, scan, edge.time_ns);
	describe(tracer, &edge);
	slice = profile_trim(tracer->slice, tracer->plan.options->max_entries);
	use_profile(tracer, profile_create(slice->mode));
	if (!edge.is_last)
		prepare_next_slice(tracer, scan->snapshots, &edge);
	return slice;
}

struct profile *tracer_poll(struct tracer *tracer, struct edge *edge)
{
	const struct batch *batch = backlog_take(tracer->backlog);
	struct profile *slice = NULL;

	update_processes(tracer);
	/* Copies teach the kernel its rules, so they jump the queue. Their own turn does no harm.
	 */
	backlog_preview_copies(tracer->backlog, announce, tracer);
	if (!batch) {
		keep_up(tracer, tracer->sideband_ns);
		return NULL;
	}
	if (batch->scan)
		scan_add_stacks(batch->scan, tracer->catalog);
	batch_visit(batch, on_record, tracer);
	if (batch->edge) {
		*edge = *batch->edge;
		slice = finish_slice(tracer, batch->scan, *edge);
	} else if (tallies_count(tracer->tallies) >= FLUSH_AT_TALLIES) {
		flush(tracer);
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
