/* Looks at every followed thread twice, and in between takes the stacks of those that sleep. */
#pragma once

#include "capture/capture.h"
#include "resolve/catalog.h"

struct scan {
	GArray *snapshots;     /* of struct thread_snapshot, from the second pass */
	GHashTable *sleep_ids; /* from the first */
};

void scan_take(struct scan *scan, struct capture *capture, struct catalog *catalog, enum pass first,
	       enum pass second);
void scan_clear(struct scan *scan);
typedef struct scan scan_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(scan_t, scan_clear)

/* Whether the thread has been off the CPU since before the first pass. */
bool scan_is_still(const struct scan *scan, const struct thread_snapshot *snapshot);

static inline struct thread_snapshot *snapshot_at(const GArray *snapshots, guint index)
{
	return &g_array_index(snapshots, struct thread_snapshot, index);
}
