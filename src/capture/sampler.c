/*
 * Opens a perf event on each CPU's software clock, and attaches the program to it. An event stops
 * for good when its CPU goes offline, so one whose clock stands still is replaced.
 */
#include "capture/sampler.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <glib.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/perf_clock.h"

struct clock {
	struct bpf_link *link; /* the link owns `fd`, and is NULL if the CPU is not sampled */
	int fd;
	uint64_t enabled_ns;
};

struct sampler {
	const struct bpf_program *program;
	uint64_t period_ns;
	int cpus;
	struct clock clocks[];
};

static bool start_clock(struct sampler *sampler, int cpu)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = sampler->period_ns,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.exclude_idle = 1,
		.disabled = 1,
	};
	struct clock *clock = &sampler->clocks[cpu];

	*clock = (struct clock){ .fd = syscall(SYS_perf_event_open, &attributes, -1, cpu, -1,
					       PERF_FLAG_FD_CLOEXEC) };
	if (clock->fd < 0)
		return false;
	clock->link = bpf_program__attach_perf_event(sampler->program, clock->fd);
	if (!clock->link)
		close(clock->fd);
	return clock->link;
}

struct sampler *sampler_start(const struct bpf_program *program, int cpus, uint64_t period_ns)
{
	struct sampler *sampler = g_malloc0(sizeof(*sampler) + cpus * sizeof(struct clock));
	bool any = false;

	sampler->program = program;
	sampler->period_ns = period_ns;
	sampler->cpus = cpus;
	for (int cpu = 0; cpu < cpus; cpu++)
		any |= start_clock(sampler, cpu);
	if (!any)
		g_clear_pointer(&sampler, g_free);
	return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
	for (int cpu = 0; sampler && cpu < sampler->cpus; cpu++)
		bpf_link__destroy(sampler->clocks[cpu].link);
	g_free(sampler);
}

void sampler_follow_cpus(struct sampler *sampler)
{
	for (int cpu = 0; sampler && cpu < sampler->cpus; cpu++) {
		struct clock *clock = &sampler->clocks[cpu];

		if (clock->link && perf_clock_has_advanced(clock->fd, &clock->enabled_ns))
			continue;
		bpf_link__destroy(clock->link);
		start_clock(sampler, cpu);
	}
}
