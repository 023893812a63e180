/* Where threads wait for work. Each may sleep on an object of its own, so places are summed. */
#pragma once

#include "analysis/results.h"

/* Sets report->largest_idle. Call it before report->idle_waits is cut. */
void idle_places_find(struct report *report);
