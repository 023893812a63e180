/* Says in a profile what the trace could not see, and what would let it. */
#pragma once

#include "capture/features.h"
#include "profile/profile.h"
#include "symbols/kernel.h"

/* Sets each layer's coverage, and adds warnings. The profile's waits must be in it already. */
void coverage_state(struct profile *profile, const struct features *features,
		    const struct kernel_symbols *kernel_symbols);
