/* Splits the threads' time into the parts of enum part, which add up to their time in the trace. */
#pragma once

#include "analysis/results.h"

/* Where one thread's time went. A tid of 0 stands for several threads of a process. */
struct thread_sum {
	uint32_t pid;
	uint32_t tid;
	uint64_t total_ns;
	uint64_t parts_ns[PART_COUNT];
	/* Two parts of the idle time. */
	uint64_t pause_ns;	       /* see USE_PAUSE */
	uint64_t pool_ns;	       /* in idle waits: on a condition variable, say */
	const struct usage_row *usage; /* its latest, for the CPUs that it may use; or NULL */
	uint64_t quota_periods;
	uint64_t throttled_periods;
};

/* Sets report->thread_time and report->thread_sums, from report->profile. */
void thread_time_find(struct report *report);
void thread_time_clear(struct report *report);

/* Returns NULL if the thread is not known, or the filter leaves it out. */
const struct thread_sum *thread_time_of(const struct report *report, const struct thread *thread);

/* Returns the time that was spent asleep, and not for a lock or a disk. */
static inline uint64_t thread_time_asleep_ns(const struct thread_time *time)
{
	return time->parts_ns[PART_IDLE] + time->parts_ns[PART_BLOCKED] +
	       time->parts_ns[PART_UNKNOWN];
}

/* Returns whether the threads use most of the machine's CPUs. */
bool thread_time_fills_cpus(const struct report *report);
/* Returns whether they do next to no work. */
bool thread_time_is_idle(const struct report *report);
