#include "trace/tracer.h"

#include "profile/trim.h"
#include "resolve/coverage.h"
#include "resolve/deadlocks.h"
#include "resolve/long_waits.h"
#include "resolve/tallies.h"
#include "target/status.h"

#define UPKEEP_NS 1000000000
#define SWEEP_NS 3000000000
/* How late a thread may be found that has taken the name, user or cgroup that is traced. */
#define SEEDING_NS 100000000
/* Tallies are turned into rows, which merge and can be trimmed, when there are this many. */
#define FLUSH_AT_TALLIES 20000

struct tracer {
	struct tracer_plan plan;
	struct kernel_symbols *kernel_symbols;
	struct symbols *symbols;
	struct sideband *sideband;
	struct capture *capture;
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
	uint64_t sweep_ns;
	uint64_t seeding_ns;
	uint64_t events;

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

static void on_record(void *context, const struct record_header *record, size_t size_bytes)
{
	struct tracer *tracer = context;

	if (record->kind == RECORD_LONG_WAIT) {
		capture_send_waits_from(tracer->capture,
					long_waits_add(tracer->long_waits, &tracer->resolver,
						       (const void *)record));
		return;
	}
	if (record->time_ns >= tracer->sideband_ns)
		update_processes(tracer);
	catalog_add_record(tracer->catalog, record, size_bytes);
}

static void on_tally(void *context, const struct tally *tally)
{
	struct tracer *tracer = context;

	if (tally_is_event(&tally->key))
		tracer->events += tally->count;
	tallies_add(tracer->tallies, tally);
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
		.context = tracer,
		.on_tally = on_tally,
		.on_record = on_record,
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
	tracer->sideband = sideband_create(error);
	return tracer->sideband;
}

static void seed(struct tracer *tracer)
{
	g_auto(scan_t) scan = { 0 };

	scan_take(&scan, tracer->capture, tracer->catalog, PASS_SEED, PASS_LIST);
	tracer->seeding_ns = capture_now_ns();
}

void tracer_begin(struct tracer *tracer)
{
	update_processes(tracer);
	tracer->start_ns = tracer->slice_start_ns = tracer->sweep_ns = capture_now_ns();
	tracer->epoch_ns = g_get_real_time() * 1000;
	capture_send_waits_from(tracer->capture, long_waits_least_ns(tracer->long_waits));
	capture_begin(tracer->capture);
	seed(tracer);
	/* A thread with the name brings in the threads of its process that were passed over. */
	if (tracer->plan.options->comm)
		seed(tracer);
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

void tracer_destroy(struct tracer *tracer)
{
	if (!tracer)
		return;
	capture_destroy(tracer->capture);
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
	fds[0] = sideband_fd(tracer->sideband);
}

static void flush(struct tracer *tracer)
{
	capture_pause(tracer->capture);
	tallies_flush(tracer->tallies, &tracer->resolver);
	if (profile_count_rows(tracer->slice) > tracer->plan.options->max_entries)
		use_profile(tracer, profile_trim(tracer->slice, tracer->plan.options->max_entries));
	capture_resume(tracer->capture);
}

void tracer_poll(struct tracer *tracer)
{
	update_processes(tracer);
	capture_poll(tracer->capture);
	if (tallies_count(tracer->tallies) >= FLUSH_AT_TALLIES)
		flush(tracer);
	if (tracer->start_ns && trace_has_scope(tracer->plan.options) &&
	    tracer->sideband_ns >= tracer->seeding_ns + SEEDING_NS)
		seed(tracer);
	if (tracer->sideband_ns - tracer->upkeep_ns < UPKEEP_NS)
		return;
	tracer->upkeep_ns = tracer->sideband_ns;
	capture_collect(tracer->capture);
	if (processes_catch_up(tracer->processes))
		capture_forget_rules(tracer->capture);
	processes_sweep(tracer->processes, tracer->upkeep_ns);
	sideband_follow_cpus(tracer->sideband);
	capture_follow_cpus(tracer->capture);
}

bool tracer_has_enough(const struct tracer *tracer)
{
	return capture_has_ended(tracer->capture);
}

uint64_t tracer_count_events(struct tracer *tracer)
{
	capture_collect(tracer->capture);
	return tracer->events;
}

static void add_losses(struct tracer *tracer)
{
	struct lost now = capture_lost(tracer->capture), *before = &tracer->lost_before_slice;
	struct lost *lost = &tracer->slice->lost;

	lost->events += now.events - before->events;
	lost->stacks += now.stacks - before->stacks;
	lost->wait_ns += now.wait_ns - before->wait_ns;
	lost->recursion_misses += now.recursion_misses - before->recursion_misses;
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		lost->layer_ns[layer] += now.layer_ns[layer] - before->layer_ns[layer];
	*before = now;
}

static void describe(struct tracer *tracer, uint64_t end_ns)
{
	g_autoptr(GPtrArray) warnings = symbols_take_warnings(tracer->symbols);
	struct profile *profile = tracer->slice;

	profile->target = profile_string(profile, tracer->plan.target);
	profile->epoch_ns = tracer->epoch_ns;
	profile->start_ns = tracer->slice_start_ns - tracer->start_ns;
	profile->duration_ns = end_ns - tracer->slice_start_ns;
	profile->thread_count =
		capture_thread_count(tracer->capture) - tracer->threads_gone_before_slice;
	add_losses(tracer);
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
static void prepare_next_slice(struct tracer *tracer, const GArray *snapshots, uint64_t now_ns)
{
	tracer->slice_start_ns = now_ns;
	tracer->threads_gone_before_slice = capture_thread_count(tracer->capture);
	for (guint i = 0; i < snapshots->len; i++) {
		const struct thread_snapshot *snapshot = snapshot_at(snapshots, i);

		tracer->threads_gone_before_slice -= snapshot->counted;
		catalog_stack(tracer->catalog, snapshot->user_stack);
		catalog_stack(tracer->catalog, snapshot->kernel_stack);
		catalog_word(tracer->catalog, snapshot->lock);
	}
	capture_send_waits_from(tracer->capture, long_waits_least_ns(tracer->long_waits));
	if (now_ns - tracer->sweep_ns < SWEEP_NS)
		return;
	tracer->sweep_ns = now_ns;
	catalog_sweep(tracer->catalog, objects_keep);
	objects_sweep(tracer->objects);
	cgroups_forget(tracer->cgroups);
}

struct profile *tracer_slice(struct tracer *tracer, bool is_last)
{
	uint64_t end_ns = is_last ? capture_end(tracer->capture) : capture_now_ns();
	g_auto(scan_t) scan = { 0 };
	struct profile *slice;

	end_ns = MAX(end_ns, tracer->slice_start_ns);
	update_processes(tracer);
	scan_take(&scan, tracer->capture, tracer->catalog, PASS_LIST,
		  is_last ? PASS_CLOSE : PASS_BOOK);
	capture_collect(tracer->capture);
	resolve(tracer, &scan, end_ns);
	describe(tracer, end_ns);
	slice = profile_trim(tracer->slice, tracer->plan.options->max_entries);
	use_profile(tracer, profile_create(slice->mode));
	if (!is_last)
		prepare_next_slice(tracer, scan.snapshots, end_ns);
	return slice;
}
