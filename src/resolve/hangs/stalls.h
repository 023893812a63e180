/* Finds the locks that have had waiters, and no release, for most of a window and up to its end. */
#pragma once

#include "resolve/hangs/owners.h"

/* The time over which locks are judged, at the end of a slice and a trace of these lengths. */
uint64_t stalls_window_ns(uint64_t slice_ns, uint64_t trace_ns, bool is_last);

/* `stuck` is what owners_find() gave for the scan at that end. */
void stalls_find(struct resolver *resolver, const GArray *stuck, uint64_t window_ns,
		 uint64_t end_ns);
