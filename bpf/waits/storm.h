/*
 * A storm: one thread spins for one kernel lock again and again, briefly, from one place. The end
 * of each wait runs with the lock held, so any work there makes the storm worse. Such a wait is
 * only counted, in its CPU's own memory. Its time is carried until the credit runs out, and the
 * wait at that moment takes new stacks and finds the holder to blame for all of it.
 */
#pragma once

#include "bpf/waits/kernel_lock.h"

/* A longer pause ends a storm. */
#define STORM_GAP_NS 100000

static __always_inline __u64 storm_key(struct task_struct *task, __u64 address)
{
	return hash_mix(address + task->pid, arch_user_sp(task));
}

static __always_inline struct storm *storm_slot(struct work *work, __u64 key)
{
	return &work->storms[(key >> 32) % STORMS];
}

/* Opens the CPU's spin. */
static __always_inline void spin_open(struct work *work, struct task_struct *task, __u64 address,
				      __u32 flags, bool is_unqueued)
{
	work->spin.switch_id = context_switch_id(task);
	work->spin.storm_key = work->spin.owner = 0;
	work->resource = kernel_lock_resource(address, flags);
	work->resource.is_unqueued = is_unqueued;
	wait_open(&work->spin.wait, &work->resource, 0, work->now_ns);
}

/*
 * Opens the CPU's spin outside the lock's queue, and returns true, if this wait is part of a storm.
 */
static __always_inline bool storm_begin(struct work *work, struct task_struct *task, __u64 address,
					__u32 flags)
{
	__u64 key = storm_key(task, address);
	const struct storm *storm = storm_slot(work, key);

	if (!(flags & WAIT_SPIN) || spin_is_open(work) || storm->key != key ||
	    work->now_ns - storm->last_ns > STORM_GAP_NS)
		return false;
	spin_open(work, task, address, flags & WAIT_MUTEX ? flags & ~WAIT_SPIN : flags, true);
	work->spin.storm_key = key;
	work->spin.owner = flags & WAIT_MUTEX ? kernel_lock_owner(address, flags) : 0;
	return true;
}

/* Closes and books the CPU's spin, and returns true, if its storm has the credit. */
static __always_inline bool storm_end(struct work *work)
{
	struct spin *spin = &work->spin;
	struct storm *storm = storm_slot(work, spin->storm_key);
	__u64 wait_ns = work->now_ns - spin->wait.begin_ns;

	if (storm->key != spin->storm_key || wait_ns >= OWN_STACKS_NS ||
	    storm->carried.ns + wait_ns >= SHARED_STACKS_NS)
		return false;
	storm->carried.ns += wait_ns;
	storm->carried.count++;
	storm->last_ns = work->now_ns;
	wait_close(work, &spin->wait, false, work->now_ns);
	work->booking.waiter = storm->waiter;
	wait_book(work, &spin->wait, OUTCOME_SPUN);
	return true;
}

/*
 * Starts a storm anew, after a wait that is booked in full. If that was a short spin, it takes over
 * what the storm had carried, in work->carried.
 */
static __always_inline void storm_restart(struct work *work, struct task_struct *task,
					  const struct wait *wait, const struct holder *waiter)
{
	__u64 key = storm_key(task, wait->address);
	struct storm *storm = storm_slot(work, key);

	work->carried = (struct carried){ 0 };
	if (config.exact || config.min_wait_ns || wait->has_slept ||
	    work->now_ns - wait->begin_ns >= OWN_STACKS_NS)
		return;
	if (storm->key == key)
		work->carried = storm->carried;
	*storm = (struct storm){ .key = key, .last_ns = work->now_ns, .waiter = *waiter };
}
