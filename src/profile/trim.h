/* Keeps a profile within a size. */
#pragma once

#include "profile/profile.h"

/*
 * Takes the profile, and returns it or, if it has more than `max_rows`, one of its largest rows
 * with room to grow. The waiting that is dropped counts as lost, and stays in its layer's total.
 */
struct profile *profile_trim(struct profile *profile, uint32_t max_rows);
