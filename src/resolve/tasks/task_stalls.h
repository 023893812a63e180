/*
 * Finds the stuck locks that tasks wait for, as hangs/stalls.h does for threads. A scan of threads
 * shows no task, so the waiters come from parked_take_waiters().
 */
#pragma once

#include "resolve/rows/resolver.h"

struct task_waiter {
	struct tally_key key; /* as in the tallies of its wait */
	uint64_t unreleased_since_ns;
};

/* Adds stalls to the resolver's profile for some of `waiters`, an array of struct task_waiter. */
void task_stalls_find(struct resolver *resolver, const GArray *waiters, uint64_t window_ns,
		      uint64_t end_ns);
