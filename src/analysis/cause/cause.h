/* Follows what the verdict is about to its cause, and says what to do there. */
#pragma once

#include "analysis/results.h"

/*
 * Sets report->cause and the peers of what is blocked, and may set verdict.step. The listed locks
 * must have been explained.
 */
void cause_find(struct report *report);
void cause_clear(struct cause *cause);
