/* Finds the threads that can never go on: cycles of waits, and waits for a thread that is gone. */
#pragma once

#include "resolve/hangs/owners.h"

/* Adds the deadlocks to the resolver's profile. `stuck` is what owners_find() gave for the scan. */
void deadlocks_find(struct resolver *resolver, struct lister lister, const struct scan *scan,
		    const GArray *stuck);
