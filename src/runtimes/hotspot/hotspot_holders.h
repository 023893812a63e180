/* Who keeps virtual threads waiting. */
#pragma once

#include "runtimes/hotspot/hotspot_reading.h"

/* Adds the holds, the threads that are joined, and the wait for carriers if all are pinned. */
void holders_add(struct reading *reading);
