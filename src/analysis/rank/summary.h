/* Gives the average and the percentiles of some waits or holds, for every view and format. */
#pragma once

#include "profile/profile.h"

struct summary {
	uint64_t avg_ns;
	uint64_t p50_ns; /* this and the next are 0 for an empty histogram */
	uint64_t p99_ns;
};

/*
 * The figures can all be true together with `max_ns`: some set of lengths has exactly these. The
 * average is total_ns / count, unless the histogram rules that out. A `max_ns` of 0 is unknown.
 */
struct summary summary_find(const struct histogram *histogram, uint64_t total_ns, uint64_t count,
			    uint64_t max_ns);
