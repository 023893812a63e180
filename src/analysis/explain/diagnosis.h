/* One sentence on why a lock was waited for, where the measurements show a reason. */
#pragma once

#include "analysis/results.h"

/* The entry, and every lock that its holders waited for, must have been reconciled. */
void diagnose(const struct report *report, struct report_lock *entry);
