/* Finds the locks that have had waiters, and no release, for most of a window and up to its end. */
#pragma once

#include "resolve/hangs/owners.h"

/* `stuck` is what owners_find() gave for the scan at that end. */
void stalls_find(struct resolver *resolver, const GArray *stuck, uint64_t window_ns,
		 uint64_t end_ns);
