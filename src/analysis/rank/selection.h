/* The part of a profile that passes a filter. */
#pragma once

#include "analysis/group/filter.h"

struct selection {
	struct profile *profile;
	/* Its locks that did not pass, but that explain a holder or a deadlock. They are whole. */
	GHashTable *context;
	uint64_t dropped_ns; /* of the time, or of the waits that are not idle */
	uint64_t dropped_idle_ns;
};

struct selection selection_make(const struct profile *profile, const struct filter *filter);
/* One that is all zero may be cleared too. */
void selection_clear(struct selection *selection);
