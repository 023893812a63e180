/* Derives the figures of one row of a ranking, and compares such rows. */
#pragma once

#include "analysis/results.h"

/* Works out the average, the percentiles and `estimated` from the entry's stats. */
void measures_derive(struct report_lock *entry, const struct profile *profile);
/* The worse one first, by the key and then by total wait. */
int measures_compare(const struct report_lock *a, const struct report_lock *b, enum sort_key key);
