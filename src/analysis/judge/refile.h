/* Makes the profile that the judgement calls for. */
#pragma once

#include "analysis/judge/sleeps.h"

/* Returns a copy of sleeps->profile, which the caller owns; or NULL if it would be the same. */
struct profile *refile(const struct sleeps *sleeps);
