/*
 * Decides when a census is taken (profile/census.h). The gaps are uneven, so that they keep in step
 * with no work, and grow with what a census costs.
 */
#pragma once

#include "resolve/catalog/scan.h"

struct census_clock {
	uint64_t due_ns;

	/* Private. */
	struct scanner *scanner;
	uint64_t last_ns;
	uint64_t used_ns;	/* by the last census */
	uint64_t affordable_ns; /* from when a slice's end may serve as one */
	uint32_t parts;		/* it may take one part in so many of a CPU */
	uint64_t start_ns;
};

struct census_clock census_clock_start(struct scanner *scanner, const struct trace_options *options,
				       uint64_t now_ns);

/* Takes a scan, which serves as a census if one is due or, at a slice's end, can be afforded. */
struct scan *census_clock_scan(struct census_clock *clock, enum pass pass, uint64_t now_ns);
