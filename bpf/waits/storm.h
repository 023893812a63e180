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

/* Opens the CPU's spin, without a slot, if this wait is part of a storm. */
static __always_inline bool storm_begin(struct work *work, struct task_struct *task, __u64 address,
					__u32 flags)
{
	__u64 key = storm_key(task, address);
	const struct storm *storm = storm_slot(work, key);

	if (!(flags & WAIT_SPIN) || work->spin.address || storm->key != key ||
	    work->now_ns - storm->last_ns > STORM_GAP_NS)
		return false;
	work->spin = (struct spin){
		.address = address,
		.switch_id = context_switch_id(task),
		.begin_ns = work->now_ns,
		.storm_key = key,
		.owner = flags & WAIT_MUTEX ? kernel_lock_owner(address, flags) : 0,
		.slot = NO_SLOT,
		.flags = flags & WAIT_MUTEX ? flags & ~WAIT_SPIN : flags,
	};
	return true;
}

/* Counts and closes the CPU's spin, if its storm has the credit. */
static __always_inline bool storm_end(struct work *work)
{
	struct spin *spin = &work->spin;
	struct storm *storm = storm_slot(work, spin->storm_key);
	__u64 wait_ns = work->now_ns - spin->begin_ns;
	struct tally *tally;

	if (storm->key != spin->storm_key || wait_ns >= OWN_STACKS_NS ||
	    storm->carried.ns + wait_ns >= SHARED_STACKS_NS)
		return false;
	storm->carried.ns += wait_ns;
	storm->carried.count++;
	storm->last_ns = work->now_ns;
	tally = tally_begin(work, TALLY_WAIT, storm->waiter.thread,
			    kernel_lock_id(spin->address, spin->flags), storm->waiter.stacks);
	tally->key.wait.outcome = OUTCOME_SPUN;
	tally->key.wait.flags = spin->flags;
	tally->key.wait.bucket = bucket_of(wait_ns);
	tally->ns = tally->wait.longest_ns = wait_ns;
	spin->address = 0;
	tally_add(work);
	return true;
}

/* After a wait that is booked in full. If it was a short spin, it takes over what was carried. */
static __always_inline void storm_restart(struct work *work, struct task_struct *task,
					  struct wait *wait, const struct holder *waiter)
{
	__u64 key = storm_key(task, wait->address);
	struct storm *storm = storm_slot(work, key);

	if (config.exact || config.min_wait_ns || wait->slept ||
	    work->now_ns - wait->begin_ns >= OWN_STACKS_NS)
		return;
	if (storm->key == key)
		wait->carried = storm->carried;
	*storm = (struct storm){ .key = key, .last_ns = work->now_ns, .waiter = *waiter };
}
