/* Keeps a profile within a number of rows, as --max-entries asks. */
#pragma once

#include "profile/profile.h"

size_t profile_count_rows(const struct profile *profile);

/*
 * Takes the profile, and returns it or, if it has more than `max_rows`, one with room to grow. The
 * smallest rows give up their threads first, then their stacks, then their holders, and only then
 * their time. Waiting that is dropped counts as lost, and stays in its layer's total.
 */
struct profile *profile_trim(struct profile *profile, uint32_t max_rows);
