/* Makes the rows of holders, and of what they did meanwhile. */
#pragma once

#include "resolve/rows/resolver.h"

/* `sums` is of struct tally, of any kinds. The locks of their waits must have been found. */
void hold_rows_add(struct resolver *resolver, const GPtrArray *sums);
