/*
 * Turns a profile into a report: ranked, with blame that adds up to the wait. It does no I/O and
 * leaves the profile unchanged. The profile, and the lists in the view, must outlive the report.
 */
#pragma once

#include "analysis/results.h"

struct report *report_create(const struct profile *profile, const struct view_options *view);
void report_destroy(struct report *report);
typedef struct report report_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(report_t, report_destroy)
