/*
 * Opens a perf event on each CPU's software clock, and attaches the program to it. An event stops
 * for good when its CPU goes offline, so one whose clock stands still is replaced.
 */
#include "capture/cpu_clocks.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <glib.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/perf_clock.h"

struct clock {
	struct bpf_link *link; /* the link owns `fd`, and is NULL if the CPU is not sampled */
	int fd;
	uint64_t enabled_ns;
	void *buffer; /* of one of a few. It is never read, but poll() needs one. */
};

struct cpu_clocks {
	const struct bpf_program *program;
	uint64_t period_ns;
	bool is_few; /* its clocks run on idle CPUs too, and may be on any that lockprof may use */
	bool is_stopped;
	GMutex mutex; /* One thread may replace a clock while another sets its period. */
	int count;
	struct clock each[];
};

static size_t buffer_bytes(void)
{
	return 2 * sysconf(_SC_PAGESIZE);
}

static void stop_clock(struct clock *clock)
{
	if (clock->buffer)
		munmap(g_steal_pointer(&clock->buffer), buffer_bytes());
	g_clear_pointer(&clock->link, bpf_link__destroy);
}

/* Counts round the CPUs that lockprof may run on, which leaves out any that are isolated. */
static int nth_allowed_cpu(int index)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return sched_getcpu();
	for (int cpu = 0;; cpu = (cpu + 1) % CPU_SETSIZE)
		if (CPU_ISSET(cpu, &allowed) && !index--)
			return cpu;
}

static bool start_clock(struct cpu_clocks *clocks, int index)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = clocks->period_ns,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.exclude_idle = !clocks->is_few,
		.disabled = 1,
		.wakeup_events = 1,
	};
	struct clock *clock = &clocks->each[index];
	int cpu = clocks->is_few ? nth_allowed_cpu(index) : index;
	LIBBPF_OPTS(bpf_perf_event_opts, options, .bpf_cookie = index);

	*clock = (struct clock){ .fd = syscall(SYS_perf_event_open, &attributes, -1, cpu, -1,
					       PERF_FLAG_FD_CLOEXEC) };
	if (clock->fd < 0)
		return false;
	clock->link = bpf_program__attach_perf_event_opts(clocks->program, clock->fd, &options);
	if (!clock->link)
		close(clock->fd);
	if (clock->link && clocks->is_few) {
		void *buffer = mmap(NULL, buffer_bytes(), PROT_READ, MAP_SHARED, clock->fd, 0);

		if (buffer == MAP_FAILED)
			stop_clock(clock);
		else
			clock->buffer = buffer;
	}
	return clock->link;
}

static struct cpu_clocks *start(const struct cpu_clocks *plan)
{
	struct cpu_clocks *clocks = g_malloc0(sizeof(*clocks) + plan->count * sizeof(struct clock));
	int started = 0;

	*clocks = *plan;
	for (int i = 0; i < plan->count; i++)
		started += start_clock(clocks, i);
	if (started < (plan->is_few ? plan->count : 1))
		g_clear_pointer(&clocks, cpu_clocks_destroy);
	return clocks;
}

struct cpu_clocks *cpu_clocks_start_busy(const struct bpf_program *program, int cpus,
					 uint64_t period_ns)
{
	return start(&(struct cpu_clocks){ program, period_ns, .count = cpus });
}

struct cpu_clocks *cpu_clocks_start_few(const struct bpf_program *program, int count,
					uint64_t period_ns)
{
	return start(&(struct cpu_clocks){ program, period_ns, .is_few = true, .count = count });
}

void cpu_clocks_destroy(struct cpu_clocks *clocks)
{
	for (int i = 0; clocks && i < clocks->count; i++)
		stop_clock(&clocks->each[i]);
	g_free(clocks);
}

void cpu_clocks_follow(struct cpu_clocks *clocks)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&clocks->mutex);

	for (int i = 0; !clocks->is_stopped && i < clocks->count; i++) {
		struct clock *clock = &clocks->each[i];

		if (clock->link && perf_clock_has_advanced(clock->fd, &clock->enabled_ns))
			continue;
		stop_clock(clock);
		start_clock(clocks, i);
	}
}

int cpu_clocks_fd(const struct cpu_clocks *clocks)
{
	return clocks && clocks->each[0].link ? clocks->each[0].fd : -1;
}

static void command(const struct cpu_clocks *clocks, unsigned long request, void *argument)
{
	for (int i = 0; i < clocks->count; i++)
		if (clocks->each[i].link)
			ioctl(clocks->each[i].fd, request, argument);
}

void cpu_clocks_set_period(struct cpu_clocks *clocks, uint64_t period_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&clocks->mutex);

	clocks->period_ns = period_ns;
	command(clocks, PERF_EVENT_IOC_PERIOD, &period_ns);
}

void cpu_clocks_run(struct cpu_clocks *clocks, bool is_running)
{
	clocks->is_stopped = !is_running;
	command(clocks, is_running ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, NULL);
}
