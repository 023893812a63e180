/*
 * Finds where threads wait most for work. Each may sleep on its own object, so places are summed.
 */
#pragma once

#include "analysis/results.h"

/* Sets report->largest_idle. Call it before report->idle_waits is cut. */
void idle_places_find(struct report *report);
