/* Families: two or more ranked locks that play one part (see kinship.h). */
#pragma once

#include "analysis/results.h"

/*
 * Fills in report->families, from report->profile. If the view merges them, that profile is then
 * replaced by one in which each family is a single lock.
 */
void families_find(struct report *report);

/* The name, and for a whole family "(64 locks, hottest 4%)". To be freed; still untrusted. */
char *families_label(const struct report_lock *entry);
/* A sentence on a whole family and its hottest member; else NULL. Likewise. */
char *families_describe(const struct report_lock *entry);
