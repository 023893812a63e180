/* Makes a new profile from the part of one that passes a filter. */
#pragma once

#include "analysis/filter.h"

struct selection {
	struct profile *profile;
	/* The keys of locks that did not pass, but are kept whole to explain a holder or a
	 * deadlock. */
	GHashTable *context;
	uint64_t dropped_ns; /* of the time, or of the waits that are not idle */
	uint64_t dropped_idle_ns;
};

/* The caller owns the result's `profile` and `context`. */
struct selection selection_make(const struct profile *profile, const struct filter *filter);
