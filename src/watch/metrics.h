/* The totals that Prometheus scrapes. Their names are a promise: see docs/live.md. */
#pragma once

#include "analysis/report.h"

struct metrics;

struct metrics *metrics_create(const char *version, uint32_t max_series);
void metrics_destroy(struct metrics *metrics);
typedef struct metrics metrics_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(metrics_t, metrics_destroy)

/* Takes a slice, and its report with all its entries. */
void metrics_add(struct metrics *metrics, const struct profile *slice, const struct report *report);
void metrics_write(GString *out, const struct metrics *metrics);
