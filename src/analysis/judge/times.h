/* Gives time off the CPU the judgement that its place has in a report of locks. */
#pragma once

#include "analysis/judge/sleeps.h"

/* Returns the row with its judgement. Its reason may change too, to a literal. */
struct time_row times_judge(const struct sleeps *sleeps, const struct time_row *row);
