/* The totals that Prometheus scrapes. Their names are a promise: see docs/live.md. */
#pragma once

#include "analysis/report.h"

struct metrics;

struct metrics *metrics_create(const char *version, uint32_t max_series);
void metrics_destroy(struct metrics *metrics);
typedef struct metrics metrics_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(metrics_t, metrics_destroy)

/* The view's filters apply; its ranking does not matter. */
void metrics_add(struct metrics *metrics, const struct profile *slice,
		 const struct view_options *view);
void metrics_write(GString *out, const struct metrics *metrics);
