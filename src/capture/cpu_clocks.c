/*
 * Opens a perf event on each CPU's software clock, and attaches the program to it. An event stops
 * for good when its CPU goes offline, so one whose clock stands still is replaced.
 *
 * The kernel also *throttles* an event that fires too often between two of the scheduler's ticks,
 * until the next of those. An idle CPU has none, so there even a slow clock is throttled in time:
 * after perf_event_max_sample_rate / HZ periods. Setting the period starts it again.
 */
#include "capture/cpu_clocks.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <glib.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/kernel_clock.h"
#include "capture/perf_clock.h"

struct clock {
	struct bpf_link *link; /* the link owns `fd`, and is NULL if the CPU is not sampled */
	int fd;
	int cpu;
	uint64_t enabled_ns;
	struct perf_event_mmap_page *buffer; /* only one of a few has this */
	uint64_t read_bytes;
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

/* A few clocks go round the CPUs that lockprof may run on, which leaves out isolated ones. */
static int cpu_for(const struct cpu_clocks *clocks, int index)
{
	cpu_set_t allowed;

	if (!clocks->is_few)
		return index;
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
		.watermark = 1,
		.wakeup_watermark = 1,
	};
	struct clock *clock = &clocks->each[index];
	int cpu = cpu_for(clocks, index);
	LIBBPF_OPTS(bpf_perf_event_opts, options, .bpf_cookie = index);

	*clock = (struct clock){ .fd = syscall(SYS_perf_event_open, &attributes, -1, cpu, -1,
					       PERF_FLAG_FD_CLOEXEC),
				 .cpu = cpu };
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

static bool is_in_order(struct cpu_clocks *clocks, int index)
{
	struct clock *clock = &clocks->each[index];

	if (!clock->link || clock->cpu != cpu_for(clocks, index))
		return false;
	/* One reading misses a clock that has only just stopped, and a few cannot spare one. */
	if (clocks->is_few)
		perf_clock_has_advanced(clock->fd, &clock->enabled_ns);
	return perf_clock_has_advanced(clock->fd, &clock->enabled_ns);
}

void cpu_clocks_follow(struct cpu_clocks *clocks)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&clocks->mutex);

	for (int i = 0; !clocks->is_stopped && i < clocks->count; i++) {
		if (is_in_order(clocks, i))
			continue;
		stop_clock(&clocks->each[i]);
		start_clock(clocks, i);
	}
}

/* Starts the clock again if it is throttled. Returns whether its program has returned 1. */
static bool read_records(struct clock *clock, uint64_t period_ns)
{
	const struct perf_event_mmap_page *buffer = clock->buffer;
	uint64_t head = __atomic_load_n(&buffer->data_head, __ATOMIC_ACQUIRE);
	bool is_overrun = head - clock->read_bytes > buffer->data_size / 2;
	bool is_throttled = is_overrun, has_sample = is_overrun;

	while (!is_overrun && clock->read_bytes < head) {
		const struct perf_event_header *record =
			(const void *)((const char *)buffer + buffer->data_offset +
				       clock->read_bytes % buffer->data_size);

		if (record->type == PERF_RECORD_SAMPLE)
			has_sample = true;
		else
			is_throttled = record->type == PERF_RECORD_THROTTLE;
		clock->read_bytes += MAX(record->size, sizeof(*record));
	}
	clock->read_bytes = head;
	if (is_throttled)
		ioctl(clock->fd, PERF_EVENT_IOC_PERIOD, &period_ns);
	return has_sample;
}

void cpu_clocks_await(struct cpu_clocks *clocks, const int *fds, int fd_count, uint64_t until_ns)
{
	int count = fd_count + (clocks ? clocks->count : 0);
	struct pollfd *polled = g_newa0(struct pollfd, count);
	bool is_over = false;

	for (int i = 0; i < count; i++) {
		const struct clock *clock = i < fd_count ? NULL : &clocks->each[i - fd_count];

		polled[i].fd = !clock ? fds[i] : clock->link ? clock->fd : -1;
		polled[i].events = POLLIN;
	}
	while (!is_over) {
		uint64_t left_ns = until_ns - MIN(until_ns, kernel_clock_now_ns());
		struct timespec timeout = { left_ns / NS_PER_S, left_ns % NS_PER_S };

		is_over = ppoll(polled, count, &timeout, NULL) <= 0 || !left_ns;
		for (int i = 0; i < count; i++)
			if (polled[i].revents)
				is_over |= i < fd_count || polled[i].revents != POLLIN ||
					   read_records(&clocks->each[i - fd_count],
							clocks->period_ns);
	}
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
