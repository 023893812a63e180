/* Makes the rows of time off and on the CPU. */
#pragma once

#include "resolve/rows/resolver.h"

/* Takes a TALLY_OFFCPU or a TALLY_ONCPU. */
void time_rows_add(struct resolver *resolver, const struct tally *tally);
