/*
 * Ties the parts of a capture together. setup.c writes the config, hooks.c chooses and attaches the
 * programs, and tables.c maps their arrays. From then on the programs are steered by stores to
 * their `control` variable, and are heard through the ring, the tallies and the task iterator.
 */
#include "capture/capture.h"

#include <bpf/bpf.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/kernel_clock.h"
#include "capture/cpu_clocks.h"
#include "capture/hooks.h"
#include "capture/iterators.h"
#include "capture/probe_guard.h"
#include "capture/setup.h"
#include "capture/slabs.h"
#include "lockprof.skel.h"

/* `watch` may take its next census this much later. */
#define LATE_LOOP_NS 5000000000

#define SCAN_RETRY_US 200

struct poll {
	record_handler handle;
	void *context;
	uint64_t began_ns;
	struct slab_bpf *slabs;
};

struct capture {
	struct capture_plan plan;
	struct features features;
	int cpus;
	struct lockprof_bpf *skeleton;
	struct tables *tables;
	struct hooks *hooks;
	struct slab_bpf *slabs; /* NULL if slab caches are not looked up */
	struct losses shed;	/* what user space was handed, and could not keep */
	uint64_t probe_ns;
	bool is_scanning;
	bool is_seeded;
	_Atomic bool is_sampling; /* the next scan tells the programs, as none may see it change */
	_Atomic uint32_t failed_scans;
};

uint64_t capture_now_ns(void)
{
	return kernel_clock_now_ns();
}

static int G_GNUC_PRINTF(2, 0)
	print_log(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

static bool fail_to(const char *what, int code, GError **error)
{
	return fail(error, "cannot %s the BPF programs: %s; %s", what, g_strerror(code),
		    code == EMFILE   ? "raise ulimit -n"
		    : code == ENOMEM ? "raise the memory limit"
		    : code == EPERM  ? "run lockprof with sudo, or see what lockprof doctor says"
				     : "set LOCKPROF_BPF_LOG=1 to see the kernel's reasons");
}

/* A ring that fills as fast as it is read must not keep the caller from its other work. */
static int on_ring_record(void *context, void *data, size_t size_bytes)
{
	const struct poll *poll = context;
	const struct record_header *record = data;
	const struct lock_record *lock = data;
	struct lock_record described;

	if (poll->slabs && record->kind == RECORD_LOCK && lock->hint == HINT_KERNEL) {
		described = *lock;
		slabs_describe(poll->slabs, &described);
		record = &described.header;
	}
	poll->handle(poll->context, record, size_bytes);
	return record->time_ns > poll->began_ns;
}

static bool load(struct capture *capture, GError **error)
{
	/* Else libbpf seeks a missing type in every module's BTF, which needs CAP_SYS_ADMIN. */
	const struct bpf_object_open_opts opening = { .sz = sizeof(opening),
						      .btf_custom_path = FEATURES_BTF_PATH };
	struct lockprof_bpf *skeleton;

	libbpf_set_print(g_getenv("LOCKPROF_BPF_LOG") ? print_log : NULL);
	skeleton = capture->skeleton = lockprof_bpf__open_opts(&opening);
	if (!skeleton)
		return fail_to("open", errno, error);
	if (!setup_configure(&capture->plan, capture->cpus, &skeleton->rodata->config, error))
		return false;
	capture->hooks = hooks_create(skeleton, &capture->plan, capture->cpus);
	tables_size(skeleton, capture->cpus);
	if (lockprof_bpf__load(skeleton))
		return fail_to("load", errno, error);
	if (skeleton->rodata->config.kernel_waits && capture->features.has[FEATURE_SLABS])
		capture->slabs = slabs_open();
	capture->tables = tables_map(skeleton, capture->cpus, error);
	return capture->tables;
}

/* CPU samples go on between bursts, and a trace of locks can do without them. */
static bool attach_from(struct capture *capture, enum hook_group first)
{
	for (enum hook_group group = first; group < HOOKS_SAMPLES; group++)
		if (!hooks_attach(capture->hooks, group))
			return false;
	return true;
}

static bool attach(struct capture *capture, GError **error)
{
	struct lockprof_bpf *skeleton = capture->skeleton;

	if (!attach_from(capture, HOOKS_THREADS))
		return fail_to("attach", errno, error);
	if (skeleton->links.on_mmap_lock_scan)
		probe_guard_start(bpf_link__fd(skeleton->links.on_mmap_lock_scan));
	hooks_attach(capture->hooks, HOOKS_SAMPLES);
	capture->features.has[FEATURE_SAMPLING] = hooks_are_attached(capture->hooks, HOOKS_SAMPLES);
	return capture->features.has[FEATURE_SAMPLING] || !skeleton->rodata->config.oncpu ||
	       fail(error, "cannot sample the CPUs; use a kernel with perf events, as root");
}

struct capture *capture_create(const struct capture_plan *plan, GError **error)
{
	struct capture *capture = g_new0(struct capture, 1);
	int cpus = libbpf_num_possible_cpus();

	capture->plan = *plan;
	capture->features = *plan->features;
	capture->plan.features = &capture->features;
	capture->cpus = cpus;
	capture->probe_ns = CAPTURE_PROBE_NS;
	if (plan->options->holds)
		features_try_kernel_probes(&capture->features);
	if (cpus <= 0)
		(void)fail(error, "cannot count the CPUs: %s; mount /sys", g_strerror(-cpus));
	else if (load(capture, error) && attach(capture, error))
		return capture;
	capture_destroy(capture);
	return NULL;
}

static void print_hook_times(const struct lockprof_bpf *skeleton)
{
	static const char *const names[ATOMIC_HOOK_COUNT] = {
		[HOOK_SWITCH] = "sched_switch",
		[HOOK_WAKING] = "sched_waking",
		[HOOK_CONTENTION_BEGIN] = "contention_begin",
		[HOOK_CONTENTION_END] = "contention_end",
		[HOOK_CONTENDED_RELEASE] = "contended_release",
		[HOOK_SAMPLE] = "cpu_sample",
		[HOOK_TICK] = "sampler_tick",
	};

	for (int i = 0; i < ATOMIC_HOOK_COUNT; i++)
		if (skeleton->bss->longest_runs_ns[i])
			fprintf(stderr, "lockprof: longest %s: %llu ns\n", names[i],
				skeleton->bss->longest_runs_ns[i]);
}

void capture_destroy(struct capture *capture)
{
	if (!capture)
		return;
	if (capture->tables)
		print_hook_times(capture->skeleton);
	slabs_close(capture->slabs);
	tables_destroy(capture->tables);
	g_clear_pointer(&capture->hooks, hooks_destroy);
	lockprof_bpf__destroy(capture->skeleton);
	g_free(capture);
}

const struct features *capture_features(const struct capture *capture)
{
	return &capture->features;
}

struct tables *capture_tables(const struct capture *capture)
{
	return capture->tables;
}

struct lockprof_bpf *capture_programs(const struct capture *capture)
{
	return capture->skeleton;
}

size_t capture_ring_bytes(const struct capture *capture)
{
	return capture->skeleton->rodata->config.ring_bytes;
}

void capture_poll(struct capture *capture, record_handler handle, void *context)
{
	struct poll poll = { handle, context, capture_now_ns(), capture->slabs };

	ring_consume(tables_ring(capture->tables), on_ring_record, &poll);
}

void capture_set_unread_copies(struct capture *capture, size_t size_bytes)
{
	__u32 *fill = &capture->skeleton->data->control.backlog_fill;
	__u32 now = size_bytes * 64 / capture_ring_bytes(capture);

	/* Every CPU reads this cache line at every event. */
	if (*fill != now)
		*fill = now;
}

void capture_count_as_lost(struct capture *capture, const struct tally *tally)
{
	losses_add(&capture->shed, tally);
}

void capture_mark_listing(struct capture *capture)
{
	capture->skeleton->data->control.listed_ns = capture_now_ns();
}

/*
 * Only seeding can find a thread that is not in the roster, and after the first, only in a scope.
 */
static bool is_roster_enough(const struct capture *capture, enum pass pass)
{
	const struct config *config = &capture->skeleton->rodata->config;

	/* The last scan also settles blame, which needs an iterator even if no thread is left. */
	return config->roster_entries && capture->is_seeded && pass != PASS_CLOSE &&
	       !config->everything && !tables_board(capture->tables)->has_overflowed &&
	       !(pass == PASS_SEED && trace_has_scope(capture->plan.options));
}

GArray *capture_scan(struct capture *capture, enum pass pass)
{
	GArray *snapshots = g_array_new(false, false, sizeof(struct thread_snapshot));
	struct lockprof_bpf *skeleton = capture->skeleton;
	bool is_whole;

	if (hooks_times_skipped(skeleton->progs.on_contention_end))
		skeleton->data->control.has_missed_ends = true;
	/*
	 * All scans share control.pass, so only one runs at a time. This is no mutex, since another
	 * lockprof would report the waits for one.
	 */
	while (__atomic_test_and_set(&capture->is_scanning, __ATOMIC_ACQUIRE))
		g_usleep(SCAN_RETRY_US);
	skeleton->data->control.pass = pass;
	skeleton->data->control.scan_number++;
	skeleton->data->control.is_sampling = capture->is_sampling;
	is_whole = is_roster_enough(capture, pass)
			   ? iterators_scan_roster(skeleton, capture->tables, snapshots)
			   : iterators_scan_machine(skeleton, snapshots);
	capture->is_seeded |= pass == PASS_SEED;
	__atomic_clear(&capture->is_scanning, __ATOMIC_RELEASE);
	capture->failed_scans += !is_whole;
	return snapshots;
}

bool capture_list_channels(struct capture *capture, uint32_t pid, GArray *channels, guint most)
{
	return iterators_list_channels(capture->skeleton, pid, channels, most);
}

bool capture_glance(struct capture *capture, uint32_t pid, GArray *snapshots, guint most)
{
	return iterators_glance(capture->skeleton, pid, snapshots, most);
}

void capture_book_holds(struct capture *capture)
{
	const struct bpf_link *link = capture->skeleton->links.on_holdings_scan;
	int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
	char unused;

	if (fd < 0) {
		capture->failed_scans += !!link;
		return;
	}
	while (read(fd, &unused, 1) < 0 && (errno == EAGAIN || errno == EINTR))
		continue;
	close(fd);
}

bool capture_times_kernel_holds(const struct capture *capture)
{
	return setup_times_kernel_holds(&capture->plan);
}

uint64_t capture_switched_on_ns(const struct capture *capture, uint64_t time_ns)
{
	return trace_has_switches(capture->plan.options)
		       ? switches_read_on_ns(&capture->skeleton->bss->switches, time_ns)
		       : UINT64_MAX;
}

void capture_begin(struct capture *capture, uint64_t start_ns, uint64_t end_ns)
{
	struct switches *switches = &capture->skeleton->bss->switches;

	switches->begin_ns = switches->log[0].time_ns = switches->log[1].time_ns = start_ns;
	switches->last = !capture->plan.options->switch_on;
	__atomic_store_n(&capture->skeleton->data->control.end_ns, end_ns, __ATOMIC_SEQ_CST);
}

uint64_t capture_end_ns(const struct capture *capture)
{
	return __atomic_load_n(&capture->skeleton->data->control.end_ns, __ATOMIC_RELAXED);
}

bool capture_has_ended(const struct capture *capture)
{
	uint64_t end_ns = capture_end_ns(capture);

	return end_ns && end_ns <= capture_now_ns();
}

uint64_t capture_end(struct capture *capture)
{
	__u64 *end_ns = &capture->skeleton->data->control.end_ns;

	if (!capture_has_ended(capture))
		__atomic_store_n(end_ns, capture_now_ns(), __ATOMIC_SEQ_CST);
	return *end_ns;
}

void capture_send_waits_from(struct capture *capture, uint64_t wait_ns)
{
	capture->skeleton->data->control.long_wait_ns = wait_ns;
}

bool capture_may_sample(const struct capture *capture)
{
	return capture->skeleton->rodata->config.roster_entries;
}

/* Threads and programs that are born meanwhile must still be met, so their hooks stay. */
bool capture_unhook(struct capture *capture)
{
	if (!hooks_attach(capture->hooks, HOOKS_TICKS))
		return false;
	capture->is_sampling = true;
	g_array_unref(capture_scan(capture, PASS_TURN));
	__atomic_store_n(&capture->skeleton->data->control.is_unhooked, true, __ATOMIC_SEQ_CST);
	for (enum hook_group group = HOOKS_THREADS + 1; group < HOOKS_SAMPLES; group++)
		hooks_detach(capture->hooks, group);
	return true;
}

bool capture_hook(struct capture *capture)
{
	if (!attach_from(capture, HOOKS_THREADS + 1))
		return false;
	__atomic_store_n(&capture->skeleton->data->control.is_unhooked, false, __ATOMIC_SEQ_CST);
	capture->is_sampling = false;
	g_array_unref(capture_scan(capture, PASS_TURN));
	hooks_detach(capture->hooks, HOOKS_TICKS);
	return true;
}

bool capture_is_sampling(const struct capture *capture)
{
	return capture->is_sampling;
}

void capture_set_clocks(struct capture *capture, bool is_calm)
{
	hooks_set_clocks(capture->hooks, is_calm);
}

void capture_wake_for_long_sleeps(struct capture *capture, bool is_wanted)
{
	capture->skeleton->data->control.awaits_long_sleeps = is_wanted;
}

void capture_await(struct capture *capture, const int *fds, int fd_count, uint64_t until_ns)
{
	cpu_clocks_await(hooks_ticks(capture->hooks), fds, fd_count, until_ns);
}

struct cost capture_cost(const struct capture *capture)
{
	uint64_t probes_ns = tables_count_probe_hits(capture->tables) * capture->probe_ns;

	return (struct cost){ tables_hooks_ns(capture->tables),
			      kernel_clock_process_ns() + probes_ns, probes_ns };
}

void capture_set_probe_ns(struct capture *capture, uint64_t trap_ns)
{
	capture->probe_ns = trap_ns;
}

void capture_note_late_loop(struct capture *capture)
{
	capture->skeleton->data->control.late_loop_ns = capture_now_ns() + LATE_LOOP_NS;
}

void capture_set_cgroup(struct capture *capture, uint64_t id)
{
	capture->skeleton->data->control.cgroup_id = id;
}

void capture_forget_rules(struct capture *capture)
{
	capture->skeleton->data->control.salt++;
}

void capture_follow_cpus(struct capture *capture)
{
	hooks_follow_cpus(capture->hooks);
}

bool capture_has_unseen_calls(const struct capture *capture)
{
	return capture->skeleton->data->control.has_unseen_calls;
}

uint32_t capture_thread_count(const struct capture *capture)
{
	return capture->skeleton->data->control.thread_count;
}

struct lost capture_lost(const struct capture *capture)
{
	struct losses sum = tables_losses(capture->tables, capture->shed);

	return (struct lost){
		.events = sum.events + capture->failed_scans,
		.stacks = sum.stacks,
		.wait_ns = sum.offcpu_ns + sum.user_ns + sum.sleeping_ns + sum.spinning_ns,
		.recursion_misses = hooks_count_missed(capture->hooks),
		.layer_ns = { [LAYER_USER] = sum.user_ns,
			      [LAYER_KERNEL_MUTEX] = sum.sleeping_ns,
			      [LAYER_SPINLOCK] = sum.spinning_ns },
	};
}
