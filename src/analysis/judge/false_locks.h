/* Finds the waits for a lock that are no contention, and the inferred locks that are none. */
#pragma once

#include "analysis/judge/sleeps.h"

/* All other places must have been judged. It leaves STANDING_LOCK where a lock is to stay one. */
void false_locks_judge(struct sleeps *sleeps);
