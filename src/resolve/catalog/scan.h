/*
 * A scan is the state of every followed thread at one moment. The collector takes it, with copies
 * of the sleepers' stacks and locks, so that the reader can make sense of it later, however far
 * behind it is. Nothing is stopped for it.
 */
#pragma once

#include "capture/capture.h"
#include "resolve/catalog/census.h"
#include "resolve/catalog/unwinding.h"

struct scan {
	GArray *snapshots; /* of struct thread_snapshot, from the second pass */
	uint64_t time_ns;
	bool is_of_long_waits; /* it is from within a slice */
	bool is_last;
	struct census *census; /* NULL unless it serves as one */
	uint32_t copy_count;   /* of stacks */

	/* Private. */
	GHashTable *sleeps;  /* by the sleep_ids of the first pass: a stack's copy, or NULL */
	GHashTable *scripts; /* likewise: a struct script, for those that have one */
	GHashTable *naps;    /* by tid: the first pass's snapshot of a nap whose stack was copied */
	GHashTable *locks;   /* by a waiter's snapshot: the memory around the word it waits for */
};

/* Lists the followed threads as they are now, in an array of struct thread_snapshot to unref. */
struct lister {
	GArray *(*list)(void *context);
	void *context;
};

/*
 * Takes scans. It copies each sleep's stack only once, so every scan must reach scan_add_stacks().
 */
struct scanner;

struct scanner *scanner_create(struct capture *capture);
void scanner_destroy(struct scanner *scanner);

/*
 * When to search for a deadlock before the slice's end, by which time a server may have broken it.
 * The threads are listed every LOOK_NS, unless that would take more than one part in LOOK_PARTS of
 * a CPU. A wait that LOOKS_BEFORE_SCAN lists in a row have seen earns a full scan. These are
 * judgements that trade cost against the shortest deadlock that is found. They cannot make a false
 * one.
 */
#define LOOK_NS 200000000
#define LOOK_PARTS 300
#define LOOKS_BEFORE_SCAN 2

/* Takes one such look. Returns whether a wait has newly lasted long enough for a scan. */
bool scanner_sees_new_stall(struct scanner *scanner);

/*
 * Makes the two passes over the threads, and copies memory in between. Unless `census_ns` is 0, it
 * is also a census that stands for that much time. The caller owns the scan.
 */
struct scan *scan_take(struct scanner *scanner, enum pass first, enum pass second,
		       uint64_t census_ns);
/*
 * Takes a scan, with a census, of one process that is no target. Only the reader's thread may. The
 * snapshots have no ids of threads or of locks, and there are none if the process is gone.
 */
struct scan *scan_glance(struct capture *capture, struct catalog *catalog, uint32_t pid);
void scan_destroy(struct scan *scan);

/* Unwinds the copies. The processes must be up to date as of the scan. */
void scan_add_stacks(const struct scan *scan, struct catalog *catalog);
/* After that, returns the id of the user stack that the census has for this thread. */
uint64_t scan_census_stack(const struct scan *scan, struct catalog *catalog,
			   const struct thread_snapshot *snapshot);
/* Whether the thread has been off the CPU since before the first pass. */
bool scan_is_still(const struct scan *scan, const struct thread_snapshot *snapshot);
/* Reads a waiter's lock: as it was at the scan if there is blame to give, and else as it is now. */
bool scan_read_lock(const struct scan *scan, const struct thread_snapshot *waiter, uint64_t address,
		    void *buffer, size_t size_bytes);

/* Whether it is in a wait that no timeout will end. */
static inline bool snapshot_waits_without_end(const struct thread_snapshot *snapshot)
{
	return (snapshot->lock || snapshot->wait_flags) &&
	       (snapshot->wait_flags & (WAIT_TIMED | WAIT_RECHECKS)) != WAIT_TIMED;
}

/*
 * An address this near to a thread pointer, on either side, is in that thread's control block. Such
 * a block adjoins its thread pointer, and two are at least a thread's smallest stack apart.
 */
#define CONTROL_BLOCK_BYTES 2048UL

/* Whether it is the live thread whose control block has this address. */
static inline bool snapshot_has_control_block(const struct thread_snapshot *snapshot,
					      uint64_t address)
{
	return !snapshot->exited &&
	       address + CONTROL_BLOCK_BYTES - snapshot->thread_pointer < 2 * CONTROL_BLOCK_BYTES;
}
