/* Says which locks the traced programs have that no wait can show. */
#pragma once

#include "resolve/catalog/catalog.h"

/* The warnings are of GAP_UNSEEN. */
void unseen_warn(struct catalog *catalog, bool has_uprobes, struct profile *profile);
/* Takes Go's mutexes to have gone on, for that last part of the profile, as they did before it. */
void unseen_estimate_goroutines(struct profile *profile, uint64_t unseen_ns);
/*
 * The weights of a budget's stretches are set beforehand, so they stand for about the profile's
 * duration, and less so where it ended early. This scales its sums from `represented_ns` to that.
 */
void unseen_fit_stretches(struct profile *profile, uint64_t represented_ns);
