/* Opens, books and closes a thread's wait, whatever it is for. */
#pragma once

#include "bpf/core/blame.h"
#include "bpf/abi/bucket.h"
#include "bpf/core/moves.h"

/* Makes an open wait's waiting accrue under another id than its word's. */
static __always_inline void wait_join_queue(struct wait *wait, __u64 queue, __u64 blame_id)
{
	wait->blame_id = blame_id;
	wait->queue_slot = blame_enter_user(queue, blame_id, wait->begin_ns);
}

/* Books an open futex wait to a lock that its word does not show, and has it queue there. */
static __always_inline void wait_reassign(struct wait *wait, __u64 lock, __u32 flags)
{
	blame_leave(NO_SLOT, wait->queue_slot, wait->begin_ns);
	wait->lock = lock;
	wait->flags = (wait->flags & ~WAIT_BY_PLACE) | flags;
	wait_join_queue(wait, lock, lock);
}

int wait_open(struct wait *wait, const struct resource *resource, __u64 now_ns);

static __always_inline __u32 wait_queue_slot(const struct wait *wait)
{
	return wait->queue_slot == NO_SLOT ? wait->slot : wait->queue_slot;
}

/*
 * A place's queue may have the waiters of several locks. So whoever ends this wait is charged with
 * nothing from before it joined that queue, which is left for whoever ends the older waits.
 */
static __always_inline __u64 wait_horizon_ns(const struct wait *wait)
{
	return wait->flags & WAIT_BY_PLACE ? wait->queued_ns : 0;
}

/* After a release, what accrues until the woken thread is back is no holder's doing. */
static __always_inline __u64 wait_take_wakeup_delay(const struct wait *wait, __u64 now_ns)
{
	bool is_woken_alone = wait_has(wait->flags, TRAIT_WOKEN_ALONE);
	const struct lock_state *word = is_woken_alone ? NULL : blame_state(wait->slot);
	bool is_by_place = wait->flags & WAIT_BY_PLACE;
	__u64 released_ns = wait->released_ns;

	/* Else the compiler chooses between the addresses, which the verifier refuses. */
	barrier_var(released_ns);
	if (word)
		released_ns = word->released_ns;
	/* A poller's queue is of one hold, which may have ended before the sleep began. */
	if (released_ns >= wait->begin_ns || (released_ns && wait_has(wait->flags, TRAIT_POLLED)))
		return blame_take_since(wait_queue_slot(wait), is_by_place ? released_ns : 0,
					WAITER_MASK, now_ns)
			.ns;
	/* A futex wake went unseen, so the next must not be charged with this. */
	if (!is_by_place && !wait_has(wait->flags, TRAIT_SLEEP))
		blame_take(wait_queue_slot(wait), now_ns);
	return 0;
}

/* For a wait that cannot take a stack as it ends. A long one does without, sooner than guess. */
static __always_inline __u64 wait_trusted_stack(const struct wait *wait, __u64 now_ns)
{
	return wait->is_stack_exact || elapsed_ns(wait->begin_ns, now_ns) < LONG_PERIOD_NS
		       ? wait->stack
		       : 0;
}

/* Returns how far it was booked; 0 if none was open. */
__u64 wait_close(struct wait *wait, __u64 now_ns);

/* Moves a mark of how far time is booked up to now. Returns where it was; 0 if another was first.
 */
static __always_inline __u64 advance_mark(__u64 *mark_ns, __u64 booked_ns, __u64 now_ns)
{
	if (!booked_ns || booked_ns >= now_ns ||
	    __sync_val_compare_and_swap(mark_ns, booked_ns, now_ns) != booked_ns)
		return 0;
	return booked_ns;
}

/* Starts the work area's tally, of the part of a wait since `booked_ns`. */
int wait_tally(struct work *work, const struct wait *wait, __u64 booked_ns,
	       const struct holder *waiter, enum outcome outcome);

/* The scheduler's hook takes no stacks inside a wait, since its end takes them anyway. */
static __always_inline void wait_label_stretches(struct thread *thread, struct stacks stacks)
{
	for (__u32 back = 1; back <= PERIODS; back++) {
		struct off_period *period =
			&thread->periods[(thread->period_count - back) % PERIODS];

		if (period->from_ns < thread->wait.begin_ns)
			break;
		period->stacks = stacks;
	}
}
