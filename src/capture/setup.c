#include "capture/setup.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "capture/probe_sets.h"
#include "capture/ranges.h"
#include "lockprof.skel.h"

/* Enough to put a second of spinning within a few per cent; not a multiple of any tick. */
#define LOCK_SAMPLE_HZ 271
#define RING_MIN_BYTES (8U << 20)
#define RING_MAX_BYTES (64U << 20)
#define RING_LIMIT_KB (1U << 20)
#define RING_BYTES_PER_CPU (512U << 10)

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

bool setup_configure(const struct capture_plan *plan, int cpus, struct config *config,
		     GError **error)
{
	const struct trace_options *options = plan->options;
	const bool *has = plan->features->has;
	struct stat pid_namespace;

	if (stat("/proc/self/ns/pid", &pid_namespace))
		return fail(error, "cannot read /proc/self/ns/pid: %s; mount /proc",
			    g_strerror(errno));
	*config = (struct config){
		.user_waits = plan->sources & SOURCE_USER_WAITS && has[FEATURE_SYSCALLS],
		.kernel_waits = plan->sources & SOURCE_KERNEL_WAITS && has[FEATURE_CONTENTION],
		.scheduler = !!(plan->sources & SOURCE_HOLDERS),
		.samples = plan->sources & SOURCE_HOLDERS && has[FEATURE_SAMPLING],
		.offcpu = !!(plan->sources & SOURCE_OFFCPU),
		.oncpu = !!(plan->sources & SOURCE_ONCPU),
		.exact = options->exact,
		.wakers = options->wakers,
		.asks_of_all_sleeps = options->as_lock && options->as_lock->len,
		.long_waits = options->long_waits || trace_blames_by_wait(options),
		.everything =
			!plan->command_pid && !plan->processes->len && !trace_has_scope(options),
		.children = options->children,
		.page_bytes = getpagesize(),
		.has_find_vma = has[FEATURE_FIND_VMA],
		.has_release_event = has[FEATURE_RELEASE] && options->exact,
		.has_file_events = plan->sources & SOURCE_USER_WAITS && has[FEATURE_FILE_EVENTS],
		.preempts_hooks = plan->features->preempts_hooks,
		.times_holds = options->holds,
		.orders_locks = options->lock_order,
		.follows_holds = trace_follows_holds(options),
		.narrows_holds = !!options->may_show_lock,
		.has_switches = trace_has_switches(options),
		.times_hooks = !!g_getenv("LOCKPROF_HOOK_TIMES"),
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
	if (!choose_cpus(config, options->cpus, cpus, error) || !choose_ring(config, cpus, error))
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
static void choose_kernel_probes(const struct capture_plan *plan, struct lockprof_bpf *skeleton)
{
	bool is_wanted = setup_times_kernel_holds(plan);
	bool has_fentry = plan->features->has[FEATURE_FENTRY];
	struct bpf_program *program = NULL;

	while ((program = bpf_object__next_program(skeleton->obj, program))) {
		if (g_str_has_prefix(bpf_program__name(program), "on_fentry_"))
			bpf_program__set_autoload(program, is_wanted && has_fentry);
		if (g_str_has_prefix(bpf_program__name(program), "on_kprobe_"))
			bpf_program__set_autoload(program, is_wanted && !has_fentry);
	}
}

void setup_choose_programs(const struct capture_plan *plan, struct lockprof_bpf *skeleton,
			   bool has_spare_events)
{
	const struct config *config = &skeleton->rodata->config;
	const bool *has = plan->features->has;
	bool single_calls = config->has_call_events;
	bool all_calls_twice =
		config->user_waits && !single_calls && plan->features->preempts_hooks;
	bool user = config->user_waits, kernel = config->kernel_waits;
	const struct {
		struct bpf_program *program;
		bool is_needed;
	} hooks[] = {
		{ skeleton->progs.on_exec, config->follows_holds || config->command_pid ||
						   config->comm[0] || config->has_uid ||
						   config->cgroup_id },
		{ skeleton->progs.on_syscall_enter, user && !single_calls },
		{ skeleton->progs.on_syscall_exit, user && !single_calls },
		{ skeleton->progs.on_syscall_enter_spare, all_calls_twice },
		{ skeleton->progs.on_syscall_exit_spare, all_calls_twice },
		{ skeleton->progs.on_futex_enter, single_calls },
		{ skeleton->progs.on_futex_exit, single_calls },
		{ skeleton->progs.on_futex_enter_spare, has_spare_events },
		{ skeleton->progs.on_futex_exit_spare, has_spare_events },
		{ skeleton->progs.on_go_wait, plan->probes_goroutines },
		{ skeleton->progs.on_go_return, plan->probes_goroutines },
		{ skeleton->progs.on_go_release, plan->probes_goroutines },
		{ skeleton->progs.on_go_sweep, plan->probes_goroutines },
		{ skeleton->progs.on_lock_call, config->follows_holds },
		{ skeleton->progs.on_holdings_scan, config->times_holds },
		{ skeleton->progs.on_holder_exit, config->times_holds },
		{ skeleton->progs.on_holder_contention, setup_times_kernel_holds(plan) },
		{ skeleton->progs.on_switch_call, config->has_switches },
		{ skeleton->progs.on_contention_begin, kernel },
		{ skeleton->progs.on_contention_end, kernel },
		{ skeleton->progs.on_contended_release, kernel && config->has_release_event },
		{ skeleton->progs.on_flock, user && config->has_file_events },
		{ skeleton->progs.on_posix_lock, user && config->has_file_events },
		{ skeleton->progs.on_switch, config->scheduler || config->offcpu },
		{ skeleton->progs.on_waking, config->scheduler || config->offcpu },
		{ skeleton->progs.on_sample,
		  config->samples || (config->oncpu && has[FEATURE_SAMPLING]) },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(hooks); i++)
		bpf_program__set_autoload(hooks[i].program, hooks[i].is_needed);
	choose_kernel_probes(plan, skeleton);
	bpf_program__set_autoload(skeleton->progs.on_mmap_lock_scan,
				  probe_sets_prepare(skeleton->obj));
}
