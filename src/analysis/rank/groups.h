/* Applies --by, which sums the waiting by caller, thread or another key in place of the lock. */
#pragma once

#include "analysis/results.h"

/* Fills in report->groups. `ranked` is all of the ranked locks, of struct report_lock. */
void groups_rank(struct report *report, const GPtrArray *ranked);
