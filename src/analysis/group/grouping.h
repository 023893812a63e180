/* Decides what the locks of a report are, before anything is ranked or explained. */
#pragma once

#include "analysis/results.h"

/*
 * Applies --as-lock, and tells namesakes apart. A filter may ask for these names, so this is first.
 */
void grouping_name_locks(struct report *report);
/* Leaves in report->profile only what passes the view's filter, and what explains that. */
void grouping_filter(struct report *report);
/* Finds the families and, if the view merges them, makes each of them one lock. */
void grouping_join_families(struct report *report);
