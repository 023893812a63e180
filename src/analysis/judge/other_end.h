/* What following a wait (profile/steps.h) says of whether it holds a job up. */
#pragma once

#include "analysis/judge/sleeps.h"

/*
 * For a place that waits for replies. The server of a long poll has taken the request up, and waits
 * for an event. This returns whether the peer mostly does anything else.
 */
bool other_end_is_at_work(const struct sleeps *sleeps, const struct sleep_place *place);
/*
 * For a place that waits for a child or reads a pipe. Returns whether that leads to a process that
 * is stopped, cannot write, or waits for another's lock, throughout.
 */
bool other_end_is_stuck(const struct sleeps *sleeps, const struct sleep_place *place);
