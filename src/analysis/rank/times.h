/* Ranks the time off or on the CPU, for --offcpu and --oncpu. */
#pragma once

#include "analysis/results.h"

/* Fills in the report's times and reasons, and their totals. */
void times_rank(struct report *report);
