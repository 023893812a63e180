/*
 * The life cycle of every wait. A source, such as the futex hooks, only turns its events into these
 * steps, and gives each its time:
 *
 *   wait_open()     The waiter joins the resource's queue, where its waiting accrues.
 *   wait_release()  A holder lets go, and takes what has accrued. wait_charge() books that to it.
 *   wait_cut()      A slice ends, and takes the part of the wait so far. The wait stays open.
 *   wait_close()    The waiter leaves the queue, and takes the rest.
 *   wait_book()     The part that a cut or a close has taken is added to the sums.
 *
 * Taking is apart from booking because a source must take at once, and may then need a while to
 * find stacks. A waiter is a thread, a CPU that spins, or a task of some runtime (task_waits.h).
 *
 * A cut may run on another CPU while the waiter closes. Each takes its part by changing `booked_ns`
 * atomically, so no time is booked twice. Any event may be missed: a source then abandons the wait.
 */
#pragma once

#include "bpf/core/history.h"
#include "bpf/core/queue.h"

/* The wait must not be open. `earlier_ns` is how long the same acquisition has waited before. */
int wait_open(struct wait *wait, const struct resource *resource, __u64 earlier_ns, __u64 time_ns);

/*
 * Returns how far the wait had been booked, or 0 if it was not open. Otherwise work->booking has
 * the rest of it. A waiter that `was_woken` also takes what has accrued since the release.
 */
__u64 wait_close(struct work *work, struct wait *wait, int was_woken, __u64 time_ns);

/*
 * Returns false if there is no new part. Otherwise work->cut is a copy of the wait, which the
 * caller must book.
 */
int wait_cut(struct work *work, struct wait *wait, __u64 time_ns);

/* Books work->booking, whose waiter the caller has set. The tally stays in the work area. */
int wait_book(struct work *work, const struct wait *wait, enum outcome outcome);

/* Returns how long the acquisition has waited in all, up to the end of work->booking. */
static __always_inline __u64 wait_length_ns(const struct work *work, const struct wait *wait)
{
	return wait->earlier_ns + (work->booking.from_ns - wait->begin_ns) +
	       elapsed_ns(work->booking.from_ns, work->booking.to_ns);
}

/*
 * A wait with WAIT_RECHECKS sleeps for 1 ms, then for 8, and only then for longer. So a longer
 * sleep that has timed out has those two before it, though they may have fallen between two ticks.
 */
#define FIRST_RECHECKS_NS 9000000

static __always_inline void wait_note_recheck(struct wait *wait, __u64 now_ns)
{
	if (wait->earlier_ns < FIRST_RECHECKS_NS &&
	    elapsed_ns(wait->begin_ns, now_ns) > 4 * FIRST_RECHECKS_NS)
		wait->earlier_ns = FIRST_RECHECKS_NS;
}

/*
 * Opens and closes work->cut in one step, for a wait that has joined no queue and was booked up to
 * `from_ns`.
 */
static __always_inline void wait_pass(struct work *work, __u64 lock, __u32 flags, __u64 begin_ns,
				      __u64 from_ns, __u64 to_ns)
{
	work->resource = (struct resource){ .lock = lock, .flags = flags, .is_unqueued = true };
	wait_open(&work->cut, &work->resource, 0, begin_ns);
	work->cut.booked_ns = from_ns;
	wait_close(work, &work->cut, false, to_ns);
}

/* Closes a wait whose end was missed. Its time is unknown, so it counts as a lost event. */
static __always_inline void wait_abandon(struct work *work, struct wait *wait)
{
	work->head.lost.events += wait_close(work, wait, false, wait->begin_ns) != 0;
}

/*
 * Notes the time of a release in `released_ns`, where its waiter will look: in the wait itself with
 * TRAIT_WOKEN_ALONE, and else in the queue of its word. Returns the waiting that the holder has
 * caused in the queue at `slot`, within the limits that queue_take() describes.
 */
static __always_inline struct blame wait_release(__u64 *released_ns, __u32 slot, __u64 horizon_ns,
						 __u64 most_waiters, __u64 time_ns)
{
	struct blame blame = { .at_ns = time_ns, .slot = slot };

	*released_ns = time_ns;
	queue_take(&blame, horizon_ns, most_waiters);
	return blame;
}

/* Sends the hold whose tally is in the work area. */
int wait_send_long_hold(struct work *work, __u64 end_ns);

/* Returns whether the hold may be a notable part of a wait that is sent by itself. */
static __always_inline bool blame_is_slow(struct blame blame)
{
	__u64 held_ns = elapsed_ns(blame.since_ns, blame.at_ns);

	return config.long_waits &&
	       (held_ns >= LONG_HOLD_NS || held_ns >= control.long_wait_ns / 8);
}

/* Starts the tally that charges a holder with this blame. history_add_hold() completes it. */
static __always_inline struct tally *wait_charge(struct work *work, __u64 blame_id,
						 const struct holder *holder,
						 enum hold_evidence evidence, struct blame blame)
{
	struct tally *tally =
		tally_begin(work, TALLY_HOLD, holder->thread, blame_id, holder->stacks);

	tally->key.hold.evidence = evidence;
	tally->ns = blame.ns;
	tally->hold.held_ns = elapsed_ns(blame.since_ns, blame.at_ns);
	tally->key.hold.bucket = bucket_of_hold(tally->hold.held_ns);
	if (blame_is_slow(blame) && holder->thread)
		wait_send_long_hold(work, blame.at_ns);
	return tally;
}

/* Makes an open wait's waiting accrue under this id too, to which its holders are then booked. */
static __always_inline void wait_join_queue(struct wait *wait, __u64 queue)
{
	wait->blame_id = queue;
	wait->queue_slot = queue_enter_user(queue, queue, wait->begin_ns);
}

/* Books an open futex wait to a lock that its word does not show, and has it queue there. */
static __always_inline void wait_reassign(struct wait *wait, __u64 lock, __u32 flags)
{
	queue_leave(NO_SLOT, wait->queue_slot, wait->begin_ns);
	wait->lock = lock;
	wait->flags = (wait->flags & ~WAIT_BY_PLACE) | flags;
	wait_join_queue(wait, lock);
}

/* Returns the slot of the queue from which this wait's holders are charged. */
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

/*
 * Moves a mark of how far time is booked from `booked_ns` up to `time_ns`. Returns where it was, or
 * 0 if another CPU has moved it first or there is nothing to book.
 */
static __always_inline __u64 advance_mark(__u64 *mark_ns, __u64 booked_ns, __u64 time_ns)
{
	if (!booked_ns || booked_ns >= time_ns ||
	    __sync_val_compare_and_swap(mark_ns, booked_ns, time_ns) != booked_ns)
		return 0;
	return booked_ns;
}
