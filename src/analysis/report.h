/* A profile, ranked and reconciled. A report points into its profile. */
#pragma once

#include "analysis/results.h"

struct report *report_create(const struct profile *profile, const struct view_options *view);
void report_destroy(struct report *report);
typedef struct report report_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(report_t, report_destroy)
