/* Finds the threads that can never go on: cycles of waits, and waits for a thread that is gone. */
#pragma once

#include "resolve/hangs/owners.h"

/* Whether nothing but its owner can end this wait, which is one of the scan's. */
bool deadlocks_may_include(const struct scan *scan, const struct stuck *stuck);
/*
 * Adds the deadlocks to the resolver's profile. `stuck` is what owners_find() gave for the scan. If
 * `scan` is NULL, it has only waits that nothing but their owners can end.
 */
void deadlocks_find(struct resolver *resolver, struct lister lister, const struct scan *scan,
		    const GArray *stuck);
