/*
 * What `top` has traced since its last reset: the latest slices one by one, and all of it summed.
 */
#pragma once

#include "analysis/report.h"

#define TIMELINE_SLICES 60
/* The slices that make up "lately". */
#define TIMELINE_RECENT 5

/* The timeline as it was at one moment. It stays as it is while the trace goes on. */
struct snapshot {
	struct profile *recent;
	struct profile *total;
	GPtrArray *rates; /* private */
};

struct timeline;

struct timeline *timeline_create(const struct view_options *view, uint32_t max_rows);
void timeline_destroy(struct timeline *timeline);
/* Takes the slice. */
void timeline_add(struct timeline *timeline, struct profile *slice);
void timeline_reset(struct timeline *timeline);
/* NULL if there is no slice. */
const struct profile *timeline_total(const struct timeline *timeline);
/* As a recording, in which what came before the latest slices is one slice. There must be one. */
bool timeline_save(const struct timeline *timeline, const char *path, GError **error);

/* NULL if there is no slice. */
struct snapshot *snapshot_take(const struct timeline *timeline);
void snapshot_destroy(struct snapshot *snapshot);
/* A lock's waiting per second in the slice `age` before the latest; false if there is no such. */
bool snapshot_rate(const struct snapshot *snapshot, const struct report_lock *entry, guint age,
		   uint64_t *ns_per_s);
