#include "capture/capture.h"

#include <bpf/bpf.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "capture/call_events.h"
#include "capture/probe_sets.h"
#include "capture/ranges.h"
#include "capture/sampler.h"
#include "lockprof.skel.h"
#include "base/error.h"

#define NS_PER_S 1000000000ULL
/* Enough to put a second of spinning within a few per cent; not a multiple of any tick. */
#define LOCK_SAMPLE_HZ 271
#define RING_MIN_BYTES (8U << 20)
#define RING_MAX_BYTES (64U << 20)
#define RING_LIMIT_KB (1U << 20)
#define RING_BYTES_PER_CPU (512U << 10)
/* Less than the iterator's buffer, as a task that overflows that is visited twice. */
#define SCAN_BATCH 64
#define SCAN_RETRY_US 200

struct poll {
	record_handler handle;
	void *context;
	uint64_t began_ns;
};

struct capture {
	struct capture_plan plan;
	struct features features;
	int cpus;
	struct lockprof_bpf *skeleton;
	struct tables *tables;
	struct sampler *sampler;
	struct call_events *call_events;  /* or NULL */
	struct call_events *spare_events; /* likewise */
	GPtrArray *closers;		  /* of GThread, each detaching one hook */
	struct losses shed;		  /* by user space */
	uint64_t probe_ns;
	bool is_scanning;
	_Atomic uint32_t failed_scans;
};

uint64_t capture_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void copy_ids(struct id_list *list, const GArray *ids)
{
	list->count = ids ? MIN(ids->len, ABI_MAX_IDS) : 0;
	for (uint32_t i = 0; i < list->count; i++)
		list->ids[i] = g_array_index(ids, uint32_t, i);
}

static bool choose_cpus(struct config *config, const GArray *cpus, int count, GError **error)
{
	for (guint i = 0; cpus && i < cpus->len; i++) {
		uint32_t cpu = g_array_index(cpus, uint32_t, i);

		if (cpu >= (uint32_t)MIN(count, ABI_MAX_CPUS))
			return fail_usage(error, "there is no CPU %u; give -C some of 0-%d", cpu,
					  count - 1);
		config->has_cpus = true;
		config->cpus[cpu / 64] |= 1ULL << cpu % 64;
	}
	return true;
}

static bool choose_ring(struct config *config, int cpus, GError **error)
{
	const char *text = g_getenv("LOCKPROF_RING_KB");
	guint64 least_kb = getpagesize() >> 10, size_kb;

	config->ring_bytes = RING_MIN_BYTES;
	while (config->ring_bytes < RING_MAX_BYTES &&
	       config->ring_bytes / cpus < RING_BYTES_PER_CPU)
		config->ring_bytes *= 2;
	if (!text)
		return true;
	if (!g_ascii_string_to_unsigned(text, 10, least_kb, RING_LIMIT_KB, &size_kb, NULL) ||
	    size_kb & (size_kb - 1))
		return fail_usage(error, "LOCKPROF_RING_KB: give a power of two from %u to %u",
				  (unsigned int)least_kb, RING_LIMIT_KB);
	config->ring_bytes = size_kb << 10;
	return true;
}

static bool configure(struct capture *capture, struct config *config, GError **error)
{
	const struct capture_plan *plan = &capture->plan;
	const struct trace_options *options = plan->options;
	const bool *has = capture->features.has;
	struct stat pid_namespace;

	if (stat("/proc/self/ns/pid", &pid_namespace))
		return fail(error, "cannot read /proc/self/ns/pid: %s; mount /proc",
			    g_strerror(errno));
	*config = (struct config){
		.user_waits = plan->sources & SOURCE_USER_WAITS && has[FEATURE_SYSCALLS],
		.kernel_waits = plan->sources & SOURCE_KERNEL_WAITS && has[FEATURE_CONTENTION],
		.holders = !!(plan->sources & SOURCE_HOLDERS),
		.offcpu = !!(plan->sources & SOURCE_OFFCPU),
		.oncpu = !!(plan->sources & SOURCE_ONCPU),
		.exact = options->exact,
		.wakers = options->wakers,
		.asks_of_all_sleeps = options->as_lock && options->as_lock->len,
		.long_waits = options->long_waits || trace_blames_by_wait(options),
		.everything =
			!plan->command_pid && !plan->processes->len && !trace_has_scope(options),
		.children = options->children,
		.has_find_vma = has[FEATURE_FIND_VMA],
		.has_release_event = has[FEATURE_RELEASE] && options->exact,
		.has_file_events = plan->sources & SOURCE_USER_WAITS && has[FEATURE_FILE_EVENTS],
		.preempts_hooks = capture->features.preempts_hooks,
		.times_holds = options->holds,
		.orders_locks = options->lock_order,
		.follows_holds = trace_follows_holds(options),
		.narrows_holds = !!options->may_show_lock,
		.has_switches = trace_has_switches(options),
		.max_frames = options->max_stack,
		.own_pid = getpid(),
		.pid_namespace = pid_namespace.st_ino,
		.command_pid = plan->command_pid,
		.sample_period_ns = NS_PER_S / (!(plan->sources & SOURCE_ONCPU) ? LOCK_SAMPLE_HZ
						: options->sample_hz		? options->sample_hz
								     : TRACE_DEFAULT_SAMPLE_HZ),
		.min_wait_ns = options->min_wait_ns,
		.max_events = options->max_events,
		.cgroup_id = plan->cgroup_id,
		.has_uid = options->has_uid,
		.uid = options->uid,
		.named_ns = capture_now_ns(),
	};
	if (options->comm)
		g_strlcpy((char *)config->comm, options->comm, sizeof(config->comm));
	if (!choose_cpus(config, options->cpus, capture->cpus, error) ||
	    !choose_ring(config, capture->cpus, error))
		return false;
	copy_ids(&config->processes, plan->processes);
	if (!options->children)
		copy_ids(&config->pids, options->pids);
	copy_ids(&config->tids, options->tids);
	if (config->kernel_waits)
		ranges_find(plan->kernel_symbols, config);
	return true;
}

/* Each of the two ways has a program for each of several functions. */
static void choose_kernel_probes(const struct capture *capture)
{
	bool is_wanted = capture_times_kernel_holds(capture);
	bool has_fentry = capture->features.has[FEATURE_FENTRY];
	struct bpf_program *program = NULL;

	while ((program = bpf_object__next_program(capture->skeleton->obj, program))) {
		if (g_str_has_prefix(bpf_program__name(program), "on_fentry_"))
			bpf_program__set_autoload(program, is_wanted && has_fentry);
		if (g_str_has_prefix(bpf_program__name(program), "on_kprobe_"))
			bpf_program__set_autoload(program, is_wanted && !has_fentry);
	}
}

static void choose_programs(const struct capture *capture)
{
	struct lockprof_bpf *skeleton = capture->skeleton;
	const struct config *config = &skeleton->rodata->config;
	const bool *has = capture->features.has;
	bool single_calls = capture->call_events;
	bool all_calls_twice =
		config->user_waits && !single_calls && capture->features.preempts_hooks;
	bool user = config->user_waits, kernel = config->kernel_waits;
	const struct {
		struct bpf_program *program;
		bool is_needed;
	} hooks[] = {
		{ skeleton->progs.on_exec,
		  config->follows_holds || config->command_pid || config->comm[0] || config->has_uid || config->cgroup_id },
		{ skeleton->progs.on_syscall_enter, user && !single_calls },
		{ skeleton->progs.on_syscall_exit, user && !single_calls },
		{ skeleton->progs.on_syscall_enter_spare, all_calls_twice },
		{ skeleton->progs.on_syscall_exit_spare, all_calls_twice },
		{ skeleton->progs.on_futex_enter, single_calls },
		{ skeleton->progs.on_futex_exit, single_calls },
		{ skeleton->progs.on_futex_enter_spare, capture->spare_events },
		{ skeleton->progs.on_futex_exit_spare, capture->spare_events },
		{ skeleton->progs.on_go_wait, capture->plan.probes_goroutines },
		{ skeleton->progs.on_go_return, capture->plan.probes_goroutines },
		{ skeleton->progs.on_go_release, capture->plan.probes_goroutines },
		{ skeleton->progs.on_go_sweep, capture->plan.probes_goroutines },
		{ skeleton->progs.on_lock_call, config->follows_holds },
		{ skeleton->progs.on_holdings_scan, config->times_holds },
		{ skeleton->progs.on_holder_exit, config->times_holds },
		{ skeleton->progs.on_holder_contention, capture_times_kernel_holds(capture) },
		{ skeleton->progs.on_switch_call, config->has_switches },
		{ skeleton->progs.on_contention_begin, kernel },
		{ skeleton->progs.on_contention_end, kernel },
		{ skeleton->progs.on_contended_release, kernel && config->has_release_event },
		{ skeleton->progs.on_flock, user && config->has_file_events },
		{ skeleton->progs.on_posix_lock, user && config->has_file_events },
		{ skeleton->progs.on_switch, config->holders || config->offcpu },
		{ skeleton->progs.on_waking, config->holders || config->offcpu },
		{ skeleton->progs.on_sample,
		  (config->holders || config->oncpu) && has[FEATURE_SAMPLING] },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(hooks); i++)
		bpf_program__set_autoload(hooks[i].program, hooks[i].is_needed);
	choose_kernel_probes(capture);
	probe_set_prepare(skeleton->progs.on_lock_call);
	probe_set_prepare(skeleton->progs.on_switch_call);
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
	if (!configure(capture, &skeleton->rodata->config, error))
		return false;
	/* Single calls' events take a second to close, which is too slow for a budget's rests. */
	if (skeleton->rodata->config.user_waits && capture->plan.is_all_native &&
	    !capture->plan.options->budget && capture->features.has[FEATURE_CALL_EVENTS])
		capture->call_events = call_events_open();
	if (capture->call_events && capture->features.preempts_hooks)
		capture->spare_events = call_events_open();
	skeleton->rodata->config.has_call_events = !!capture->call_events;
	choose_programs(capture);
	tables_size(skeleton, capture->cpus);
	if (lockprof_bpf__load(skeleton))
		return fail_to("load", errno, error);
	capture->tables = tables_map(skeleton, capture->cpus, error);
	return capture->tables;
}

static bool attach_to_calls(struct call_events *events, const struct bpf_program *enter,
			    const struct bpf_program *exit)
{
	return !events || call_events_attach(events, bpf_program__fd(enter), bpf_program__fd(exit));
}

static bool attach(struct capture *capture, GError **error)
{
	struct lockprof_bpf *skeleton = capture->skeleton;
	const struct config *config = &skeleton->rodata->config;

	/* Programs run in the order of attaching, which the skeleton takes from the source. */
	if (lockprof_bpf__attach(skeleton) ||
	    !attach_to_calls(capture->call_events, skeleton->progs.on_futex_enter,
			     skeleton->progs.on_futex_exit) ||
	    !attach_to_calls(capture->spare_events, skeleton->progs.on_futex_enter_spare,
			     skeleton->progs.on_futex_exit_spare))
		return fail_to("attach", errno, error);
	if (bpf_program__autoload(skeleton->progs.on_sample))
		capture->sampler = sampler_start(skeleton->progs.on_sample, capture->cpus,
						 config->sample_period_ns);
	capture->features.has[FEATURE_SAMPLING] = capture->sampler;
	return capture->sampler || !config->oncpu ||
	       fail(error, "cannot sample the CPUs; use a kernel with perf events, as root");
}

static void join_closer(void *thread)
{
	g_thread_join(thread);
}

struct capture *capture_create(const struct capture_plan *plan, GError **error)
{
	struct capture *capture = g_new0(struct capture, 1);
	int cpus = libbpf_num_possible_cpus();

	capture->plan = *plan;
	capture->features = *plan->features;
	capture->cpus = cpus;
	capture->probe_ns = CAPTURE_PROBE_NS;
	if (plan->options->holds)
		features_try_kernel_probes(&capture->features);
	capture->closers = g_ptr_array_new_with_free_func(join_closer);
	if (cpus <= 0)
		(void)fail(error, "cannot count the CPUs: %s; mount /sys", g_strerror(-cpus));
	else if (load(capture, error) && attach(capture, error))
		return capture;
	capture_destroy(capture);
	return NULL;
}

void capture_destroy(struct capture *capture)
{
	if (!capture)
		return;
	g_ptr_array_unref(capture->closers);
	sampler_destroy(capture->sampler);
	tables_destroy(capture->tables);
	lockprof_bpf__destroy(capture->skeleton);
	call_events_destroy(capture->call_events);
	call_events_destroy(capture->spare_events);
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
	struct poll poll = { handle, context, capture_now_ns() };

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

static uint64_t times_skipped(const struct bpf_program *program)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size_bytes = sizeof(info);

	if (bpf_program__autoload(program))
		bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size_bytes);
	return info.recursion_misses;
}

GArray *capture_scan(struct capture *capture, enum pass pass)
{
	GArray *snapshots = g_array_new(false, false, sizeof(struct thread_snapshot));
	struct thread_snapshot batch[SCAN_BATCH];
	ssize_t size_bytes = -1;
	int fd;

	if (times_skipped(capture->skeleton->progs.on_contention_end))
		capture->skeleton->data->control.has_missed_ends = true;
	/* There is one `pass` for all. Not a mutex, whose waits another lockprof would report. */
	while (__atomic_test_and_set(&capture->is_scanning, __ATOMIC_ACQUIRE))
		g_usleep(SCAN_RETRY_US);
	capture->skeleton->data->control.pass = pass;
	fd = bpf_iter_create(bpf_link__fd(capture->skeleton->links.on_task));
	while (fd >= 0 && (size_bytes = read(fd, batch, sizeof(batch))) != 0) {
		if (size_bytes > 0)
			g_array_append_vals(snapshots, batch, size_bytes / sizeof(*batch));
		else if (errno != EAGAIN && errno != EINTR)
			break;
	}
	if (fd >= 0)
		close(fd);
	__atomic_clear(&capture->is_scanning, __ATOMIC_RELEASE);
	capture->failed_scans += size_bytes < 0;
	return snapshots;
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
	return capture->plan.options->holds &&
	       (capture->features.has[FEATURE_FENTRY] || capture->features.has[FEATURE_KPROBES]);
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

/* Threads and programs that are born in a rest must still be met. */
static bool stays_in_rests(const struct lockprof_bpf *skeleton, const struct bpf_program *program)
{
	return program == skeleton->progs.on_task || program == skeleton->progs.on_fork ||
	       program == skeleton->progs.on_exec;
}

static void *destroy_link(void *link)
{
	bpf_link__destroy(link);
	return NULL;
}

/* The kernel may wait for a tenth of a second over each. */
static void detach(struct capture *capture, struct bpf_link *link)
{
	GThread *closer = g_thread_try_new("closer", destroy_link, link, NULL);

	if (closer)
		g_ptr_array_add(capture->closers, closer);
	else
		destroy_link(link);
}

void capture_rest(struct capture *capture)
{
	const struct bpf_object_skeleton *all = capture->skeleton->skeleton;

	__atomic_store_n(&capture->skeleton->data->control.is_resting, true, __ATOMIC_SEQ_CST);
	for (int i = 0; i < all->prog_cnt; i++)
		if (*all->progs[i].link && !stays_in_rests(capture->skeleton, *all->progs[i].prog))
			detach(capture, g_steal_pointer(all->progs[i].link));
}

bool capture_resume(struct capture *capture)
{
	g_ptr_array_set_size(capture->closers, 0);
	/* This attaches only those that have no link. */
	if (lockprof_bpf__attach(capture->skeleton)) {
		capture->failed_scans++;
		return false;
	}
	/* Before any release can take the blame for it, the rest is taken out of every queue. */
	g_array_unref(capture_scan(capture, PASS_LIST));
	capture->skeleton->data->control.weight = 0;
	__atomic_store_n(&capture->skeleton->data->control.is_resting, false, __ATOMIC_SEQ_CST);
	return true;
}

void capture_set_weight(struct capture *capture, uint32_t weight)
{
	capture->skeleton->data->control.weight = weight;
}

void capture_set_lean(struct capture *capture, bool is_lean)
{
	capture->skeleton->data->control.is_lean = is_lean;
}

struct cost capture_cost(const struct capture *capture)
{
	uint64_t probes_ns = tables_count_probe_hits(capture->tables) * capture->probe_ns;
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (struct cost){ tables_hooks_ns(capture->tables),
			      used.tv_sec * NS_PER_S + used.tv_nsec + probes_ns, probes_ns };
}

void capture_set_probe_ns(struct capture *capture, uint64_t trap_ns)
{
	capture->probe_ns = trap_ns;
}

void capture_forget_rules(struct capture *capture)
{
	capture->skeleton->data->control.salt++;
}

void capture_follow_cpus(struct capture *capture)
{
	sampler_follow_cpus(capture->sampler);
}

bool capture_has_unseen_calls(const struct capture *capture)
{
	return capture->skeleton->data->control.has_unseen_calls;
}

uint32_t capture_thread_count(const struct capture *capture)
{
	return capture->skeleton->data->control.thread_count;
}

/* A hook and its spare lose an event only if both are skipped. */
static uint64_t times_made_up_for(const struct bpf_program *first, const struct bpf_program *spare)
{
	return bpf_program__autoload(spare) ? MAX(times_skipped(first), times_skipped(spare)) : 0;
}

static uint64_t recursion_misses(const struct capture *capture)
{
	const struct lockprof_bpf *skeleton = capture->skeleton;
	/* These are read first, as the counts keep rising. */
	uint64_t made_up = times_made_up_for(skeleton->progs.on_syscall_enter,
					     skeleton->progs.on_syscall_enter_spare) +
			   times_made_up_for(skeleton->progs.on_syscall_exit,
					     skeleton->progs.on_syscall_exit_spare) +
			   times_made_up_for(skeleton->progs.on_futex_enter,
					     skeleton->progs.on_futex_enter_spare) +
			   times_made_up_for(skeleton->progs.on_futex_exit,
					     skeleton->progs.on_futex_exit_spare);
	struct bpf_program *program;
	uint64_t misses = 0;

	for (program = bpf_object__next_program(capture->skeleton->obj, NULL); program;
	     program = bpf_object__next_program(capture->skeleton->obj, program))
		misses += times_skipped(program);
	return misses - made_up;
}

struct lost capture_lost(const struct capture *capture)
{
	struct losses sum = tables_losses(capture->tables, capture->shed);

	return (struct lost){
		.events = sum.events + capture->failed_scans,
		.stacks = sum.stacks,
		.wait_ns = sum.offcpu_ns + sum.user_ns + sum.sleeping_ns + sum.spinning_ns,
		.recursion_misses = recursion_misses(capture),
		.layer_ns = { [LAYER_USER] = sum.user_ns,
			      [LAYER_KERNEL_MUTEX] = sum.sleeping_ns,
			      [LAYER_SPINLOCK] = sum.spinning_ns },
	};
}
