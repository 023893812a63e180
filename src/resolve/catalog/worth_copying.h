/*
 * Chooses the sleepers whose stacks a scan copies. The hooks take a stack as each sleep begins, so
 * few are ever missing. But once the sampler has had the threads, nearly all are, and a copy of
 * each at every scan would cost more than the budget.
 */
#pragma once

#include "runtimes/runtime.h"

/* Whichever of its words is waited for, a lock lies within this much on either side. */
#define LOCK_REACH_BYTES ((size_t)KIND_OBJECT_BYTES)

/* Whether it waits for what may be a lock, whose release no hook may see. */
static inline bool snapshot_is_sampled_waiter(const struct thread_snapshot *snapshot)
{
	return snapshot->sleep_key && !snapshot->is_stack_spare &&
	       (snapshot->lock || snapshot->wait_flags);
}

/* All of it is private. */
struct copy_choice {
	bool takes_all;
	uint32_t waiters_left;
	uint32_t owners_left;
	uint32_t old_left;
	GHashTable
		*named; /* what the locks' memory has, as ids of threads; NULL if any may own one */
};

/* `copied` is the set of the sleep_ids that have a copy already. A trace's last scan takes all. */
struct copy_choice worth_copying_begin(const GArray *snapshots, GHashTable *copied, bool is_last);
/* Ask once for each sleeper that lacks a stack. */
bool worth_copying(struct copy_choice *choice, const struct thread_snapshot *snapshot);
void worth_copying_end(struct copy_choice *choice);
