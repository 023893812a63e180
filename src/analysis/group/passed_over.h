/*
 * One lock of a report may stand for all the rows of a database. A thread that sleeps through many
 * of its releases is waiting for another row, which those releases are not to blame for.
 */
#pragma once

#include "profile/profile.h"

/*
 * Returns a copy in which such threads are stuck on a lock of their own, or NULL if there are none.
 */
struct profile *passed_over_separate(const struct profile *profile);
