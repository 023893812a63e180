/* Gives a lock one sentence on why it was waited for, if the measurements show a reason. */
#pragma once

#include "analysis/results.h"

/* The entry, and every lock that its holders waited for, must have been reconciled. */
void diagnose(const struct report *report, struct report_lock *entry);
