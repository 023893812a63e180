/* Says which service a report is of, or which of several the verdict is about. */
#pragma once

#include "analysis/results.h"

/* Sets report->service, and adds to the verdict. Call it once that has been found. */
void whose_find(struct report *report);
/* Returns the thread that has waited most for the lock, or NULL. */
const struct thread *whose_waiter(const struct lock *lock);
