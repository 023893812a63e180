/* The longest single waits. */
#pragma once

#include "analysis/results.h"

/* Of const struct long_wait: those for ranked locks, the longest first. */
GPtrArray *worst_find(const struct report *report, uint32_t most);
/* When it began, since 1970; 0 is unknown. */
uint64_t worst_begin_unix_ns(const struct report *report, const struct long_wait *wait);
