/*
 * Fills in the config from the plan. A source is switched on only if the trace asks for it and the
 * kernel has what it needs. The ring grows with the number of CPUs.
 */
#include "capture/setup.h"

#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "capture/ranges.h"

/* This rate puts a second of spinning within a few per cent, and is no multiple of any tick. */
#define LOCK_SAMPLE_HZ 271
#define RING_MIN_BYTES (8U << 20)
#define RING_MAX_BYTES (64U << 20)
#define RING_LIMIT_KB (1U << 20)
#define RING_BYTES_PER_CPU (512U << 10)
/* The roster has room for all the machine's threads, and this many more. */
#define ROSTER_SPARE_ENTRIES 4096

static uint32_t roster_entries(const struct capture_plan *plan)
{
	struct sysinfo machine = { 0 };

	if (!trace_budget(plan->options) || !(plan->sources & (SOURCE_WAITS | SOURCE_OFFCPU)) ||
	    !plan->features->has[FEATURE_SAMPLING])
		return 0;
	sysinfo(&machine);
	return MIN(machine.procs + ROSTER_SPARE_ENTRIES, ROSTER_MOST_ENTRIES);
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
		.workers = trace_takes_workers(options),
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
		.roster_entries = roster_entries(plan),
		.own_pid = getpid(),
		.pid_namespace = pid_namespace.st_ino,
		.command_pid = plan->command_pid,
		.sample_period_ns = NS_PER_S / (!(plan->sources & SOURCE_ONCPU) ? LOCK_SAMPLE_HZ
						: options->sample_hz		? options->sample_hz
								     : TRACE_DEFAULT_SAMPLE_HZ),
		.min_wait_ns = options->min_wait_ns,
		.max_events = options->max_events,
		.has_cgroup = plan->options->cgroup != NULL,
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
