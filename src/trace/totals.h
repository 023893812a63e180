/* What is counted from the beginning of a trace, of which each slice gets its part. */
#pragma once

#include "trace/collector.h"

/* As of the last slice's end. */
struct totals {
	struct lost lost;
	uint64_t unhooked_ns;
	struct cost cost;
	uint64_t switched_on_ns;
};

/*
 * Gives the slice its losses and its cost, and takes the time that did not count off its duration.
 */
void totals_advance(struct totals *totals, struct profile *slice, const struct edge *edge,
		    struct cost cost);
