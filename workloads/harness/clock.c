#include "workload.h"

#include <errno.h>
#include <time.h>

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
