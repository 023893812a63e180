/* What to do about the trouble that the verdict has found. */
#pragma once

#include "analysis/results.h"

/* Sets verdict.step, unless the cause has. The verdict's lock must have been diagnosed. */
void next_step_find(struct report *report);
