/*
 * A family is two or more ranked locks that serve one purpose (see clusters.h). Formats for people
 * show it as one row, and formats for programs list each member.
 */
#pragma once

#include "analysis/results.h"

/* Fills in report->families from report->profile. Locks that are in a hang join no family. */
void families_find(struct report *report);
/* Returns a copy of report->profile, for the caller to own, in which each family is one lock. */
struct profile *families_merge(struct report *report);

/* The name, and for a whole family "(64 locks, hottest 4%)". To be freed; still untrusted. */
char *families_label(const struct report_lock *entry);
/* A sentence on a whole family and its hottest member; else NULL. Likewise. */
char *families_describe(const struct report_lock *entry);
