/* Sets report->verdict: whether locks matter at all and, if they do not, where the time goes. */
#pragma once

#include "analysis/results.h"

/* `entries` has the struct report_lock of every ranked lock, and `of_all` is their gain. */
void verdict_find(struct report *report, const GPtrArray *entries, const struct gain *of_all);
