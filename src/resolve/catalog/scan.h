/*
 * Looks at every followed thread twice, and in between copies the stacks of those that sleep. A
 * scan holds what is needed of that moment, so another thread can make sense of it later.
 */
#pragma once

#include "capture/capture.h"
#include "resolve/catalog/unwinding.h"

struct scan {
	GArray *snapshots; /* of struct thread_snapshot, from the second pass */
	uint64_t time_ns;
	bool is_for_deadlocks;
	bool begins_rest;
	bool is_last;

	/* Private. */
	GHashTable *sleeps;  /* by the sleep_ids of the first pass: a stack's copy, or NULL */
	GHashTable *scripts; /* likewise: a struct script, for those that have one */
	GHashTable *locks;   /* by a waiter's snapshot: the memory around the word it waits for */
};

/* Lists the followed threads as they are now, in an array of struct thread_snapshot to unref. */
struct lister {
	GArray *(*list)(void *context);
	void *context;
};

/* Remembers which stacks it has copied, so each of its scans must reach scan_add_stacks(). */
struct scanner;

struct scanner *scanner_create(struct capture *capture);
void scanner_destroy(struct scanner *scanner);

/* A cheap look: whether a wait has newly lasted from the last such look until this one. */
bool scanner_sees_new_stall(struct scanner *scanner);

struct scan *scan_take(struct scanner *scanner, enum pass first, enum pass second);
void scan_destroy(struct scan *scan);

/* When a pass came to its threads, on average. */
uint64_t scan_mean_time_ns(const GArray *snapshots);

/* Unwinds the copies. The processes must be up to date as of the scan. */
void scan_add_stacks(const struct scan *scan, struct catalog *catalog);
/* Whether the thread has been off the CPU since before the first pass. */
bool scan_is_still(const struct scan *scan, const struct thread_snapshot *snapshot);
/* Reads the lock of one of the snapshots: as it was then, if it has blame to give; else as it is.
 */
bool scan_read_lock(const struct scan *scan, const struct thread_snapshot *waiter, uint64_t address,
		    void *buffer, size_t size_bytes);

static inline struct thread_snapshot *snapshot_at(const GArray *snapshots, guint index)
{
	return &g_array_index(snapshots, struct thread_snapshot, index);
}

/* Whether it is in a wait that no timeout will end. */
static inline bool snapshot_waits_without_end(const struct thread_snapshot *snapshot)
{
	return (snapshot->lock || snapshot->wait_flags) &&
	       (snapshot->wait_flags & (WAIT_TIMED | WAIT_RECHECKS)) != WAIT_TIMED;
}
