/* Finds the threads that can never go on: cycles of waits, and waits for a thread that is gone. */
#pragma once

#include "resolve/hangs/owners.h"

/* Gives the followed threads as they are now: an array of struct thread_snapshot. */
struct lister {
	GArray *(*list)(void *context);
	void *context;
};

/* `stuck` is what owners_find() gave for the scan. */
void deadlocks_find(struct resolver *resolver, struct lister lister, const struct scan *scan,
		    const GArray *stuck);
