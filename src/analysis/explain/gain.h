/*
 * Estimates what threads would gain if nobody had to wait for a lock. docs/gain.md has the model.
 */
#pragma once

#include "analysis/quantity.h"
#include "analysis/results.h"

/* A smaller factor is within the model's error, which was up to 8% on the loads in docs/gain.md. */
#define GAIN_OF_NOTE 1.1

/*
 * Sets the gain of the locks and families that are most waited for. Returns that of all locks
 * together. `entries` has the struct report_lock of every ranked lock.
 */
struct gain gains_find(struct report *report, const GPtrArray *entries);
/* "~1.4x", or "-" if there is none. */
struct quantity gain_show(const struct gain *gain);
