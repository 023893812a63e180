/*
 * Measures the threads that use a set of locks, as input to the gain. thread_time_find() must have
 * run, and every lock must have its entry in the report.
 */
#pragma once

#include "analysis/explain/thread_time.h"

/* The locks whose waiting is imagined away together: one lock, a family, or all of them. */
struct lock_set {
	GPtrArray *locks;	 /* of const struct lock */
	double hottest_share;	 /* of their wait, for the one with the most */
	const GPtrArray *others; /* of struct report_lock: the most waited for, these included */
};

/* Each figure is an average number of threads: `running` is 2 if two threads always run. */
struct users {
	uint32_t count;
	uint64_t span_ns; /* that unit: the longest of their lives in the trace */
	double alive;
	double waiting; /* for the set, or for a lock whose holder does */
	double running;
	double runqueue;
	double io;
	double pool;	 /* idle, as a pool's threads are until they are handed work */
	double for_work; /* idle in any way but a pause, while they hold none of the set */
	double holding;
	double saturation; /* how much of the time the hottest of the set had waiters */
	double sleeps;	   /* and attempts at one, for each second */

	/* The CPUs that they may use, and the other traced threads there. */
	double cpus;
	bool has_quota; /* which is the limit */
	double others_running;
	double others_runqueue;

	/* The other lock that they keep busiest, or NULL. */
	const struct lock *next_lock;
	double next_lock_busy;

	const struct frame *main_holder; /* or NULL */
	double main_holder_share;	 /* of the holders' blame */
};

/* The result's `count` is 0 if the threads are not known. */
struct users users_find(const struct report *report, const struct lock_set *set);
