/* A history is a profile that slices are added to for days, and that stays within a size. */
#pragma once

#include "profile/profile.h"

/* A history is only looked at, so it keeps fewer rows than a trace that is reported once. */
uint32_t history_rows(uint32_t max_entries);

/*
 * Takes `history`, which may be NULL, and returns it with the slice added. It keeps the largest
 * rows, as profile_trim() does, and the latest deadlocks and warnings.
 */
struct profile *history_add(struct profile *history, const struct profile *slice,
			    uint32_t max_rows);
