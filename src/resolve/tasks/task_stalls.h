/*
 * Finds the Go mutexes that are stuck, as stalls.h does for the locks that threads sleep on. A scan
 * of threads shows no goroutine, so those that are waiting at a slice's end are gathered here: from
 * the kernel side if a probe saw the wait begin, and else from parked.h.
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
