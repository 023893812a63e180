#include "workload.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static _Thread_local int task_clock_fd = -1;

static uint64_t read_clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t now_ns(void)
{
	return read_clock_ns(CLOCK_MONOTONIC);
}

uint64_t thread_cpu_ns(void)
{
	return read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

void on_cpu_start(void)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_TASK_CLOCK,
					.exclude_kernel = 1 };

	task_clock_fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
}

uint64_t on_cpu_ns(void)
{
	uint64_t ns;

	return read(task_clock_fd, &ns, sizeof(ns)) == sizeof(ns) ? ns : thread_cpu_ns();
}

void sleep_us(uint64_t us)
{
	struct timespec left = { .tv_sec = (time_t)(us / 1000000),
				 .tv_nsec = (long)(us % 1000000 * 1000) };

	while (nanosleep(&left, &left) != 0 && errno == EINTR)
		;
}

void compute_steps(unsigned int steps)
{
	uint64_t state = steps;

	while (steps--) {
		state = state * 6364136223846793005ULL + 1;
		/* Keeps the optimiser from dropping or folding the loop. */
		__asm__ volatile("" : "+r"(state));
	}
}

void compute_us(uint64_t us)
{
	uint64_t until_ns = thread_cpu_ns() + us * 1000;

	/* Reading this clock is a system call, so do it rarely. */
	while (thread_cpu_ns() < until_ns)
		compute_steps(20000);
}
