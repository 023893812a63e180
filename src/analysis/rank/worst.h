/* Lists the longest single waits. The report's locks must have their ids. */
#pragma once

#include "analysis/results.h"

/* Returns up to `most` const struct long_wait for ranked locks, longest first, in a new array. */
GPtrArray *worst_find(const struct report *report, uint32_t most);
/* Returns when the wait began, counted from 1970, or 0 if that is not known. */
uint64_t worst_begin_unix_ns(const struct report *report, const struct long_wait *wait);
