/* Says which locks the traced programs have that no wait can show. */
#pragma once

#include "resolve/catalog.h"

/* The warnings begin with WARNING_UNSEEN. */
void unseen_warn(struct catalog *catalog, struct profile *profile);
/* Takes Go's mutexes to have gone on, for that last part of the profile, as they did before it. */
void unseen_estimate_goroutines(struct profile *profile, uint64_t unseen_ns);
