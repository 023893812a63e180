/* The steps of a wait's life cycle. Each is described in wait.h. */
#include "bpf/core/wait.h"

#include "bpf/core/moves.h"

/* Single waits and holds are sent only below this fill of the ring, in 64ths. Sums matter more. */
#define LONG_WAIT_FILL 32

GLOBAL int wait_open(struct wait *wait, const struct resource *resource, __u64 earlier_ns,
		     __u64 time_ns)
{
	__u64 word;

	if (!wait || !resource)
		return 0;
	word = resource->word ? resource->word : resource->lock;
	wait->begin_ns = wait->queued_ns = time_ns;
	wait->earlier_ns = earlier_ns;
	wait->lock = wait->blame_id = resource->lock;
	wait->address = resource->address;
	wait->flags = resource->flags;
	wait->released_ns = wait->signs = wait->has_slept = wait->is_returning = wait->site = 0;
	wait->basis = BASIS_HOOKS;
	wait->slot = wait->queue_slot = NO_SLOT;
	if (word && !resource->is_unqueued)
		wait->slot = wait_has(wait->flags, TRAIT_KERNEL)
				     ? queue_enter(word, time_ns)
				     : queue_enter_user(word, wait->blame_id, time_ns);
	if (resource->queue)
		wait_join_queue(wait, resource->queue);
	arch_store_release(&wait->booked_ns, time_ns);
	return 0;
}

/* After a release, what accrues until the woken waiter is back is no holder's doing. */
static __always_inline __u64 take_wakeup_delay(const struct wait *wait, __u64 time_ns)
{
	const struct lock_state *word =
		wait_has(wait->flags, TRAIT_WOKEN_ALONE) ? NULL : queue_at(wait->slot);
	struct blame blame = { .at_ns = time_ns, .slot = wait_queue_slot(wait) };
	bool is_by_place = wait->flags & WAIT_BY_PLACE;
	__u64 released_ns = wait->released_ns;

	/* Otherwise the compiler chooses between the addresses, which the verifier refuses. */
	barrier_var(released_ns);
	if (word)
		released_ns = word->released_ns;
	if (released_ns >= wait->begin_ns || (released_ns && wait_has(wait->flags, TRAIT_POLLED))) {
		queue_take(&blame, is_by_place ? released_ns : 0, ALL_WAITERS);
		return blame.ns;
	}
	/* The release went unseen, and the next one must not be charged with this waiting. */
	if (!is_by_place && !wait_has(wait->flags, TRAIT_SLEEP))
		queue_take(&blame, 0, ALL_WAITERS);
	return 0;
}

GLOBAL __u64 wait_close(struct work *work, struct wait *wait, int was_woken, __u64 time_ns)
{
	__u64 booked_ns = work && wait ? __sync_lock_test_and_set(&wait->booked_ns, 0) : 0;

	if (!work || !wait || !booked_ns)
		return 0;
	work->booking = (struct booking){ .from_ns = booked_ns, .to_ns = time_ns };
	if (wait->slot == NO_SLOT && wait->queue_slot == NO_SLOT)
		return booked_ns;
	if (was_woken && !work->is_late)
		work->booking.wakeup_ns = take_wakeup_delay(wait, time_ns);
	queue_leave(wait->slot, wait->queue_slot, time_ns);
	move_drop(wait->slot, time_ns);
	return booked_ns;
}

/* The copy is made first. If the mark has not moved by then, it is a copy of this very wait. */
GLOBAL int wait_cut(struct work *work, struct wait *wait, __u64 time_ns)
{
	__u64 booked_ns = wait ? *(volatile __u64 *)&wait->booked_ns : 0;

	if (!work || !wait)
		return false;
	arch_order_loads();
	work->cut = *wait;
	work->booking = (struct booking){ .from_ns = booked_ns, .to_ns = time_ns };
	return advance_mark(&wait->booked_ns, booked_ns, time_ns) != 0;
}

static __always_inline void *reserve_if_roomy(__u64 size_bytes)
{
	return ring_fill() < LONG_WAIT_FILL ? ring_reserve(size_bytes) : NULL;
}

GLOBAL int wait_send_long_wait(struct work *work, const struct wait *wait)
{
	struct long_wait_record *record;
	__u64 end_ns;

	if (!work || !wait)
		return 0;
	/* Another CPU may have read the time that a wait is booked up to before the wait began. */
	end_ns = work->booking.from_ns + elapsed_ns(work->booking.from_ns, work->booking.to_ns);
	if (config.has_switches && !counted_until_ns(work->tally.wait.longest_ns, end_ns))
		return 0;
	record = reserve_if_roomy(sizeof(*record));
	if (!record)
		return 0;
	record->header = (struct record_header){ .kind = RECORD_LONG_WAIT, .time_ns = end_ns };
	record->key = work->tally.key;
	record->blame_id = wait->blame_id;
	record->begin_ns = wait->begin_ns - wait->earlier_ns;
	record->sleep_begin_ns = wait->begin_ns;
	ring_commit(record, sizeof(*record));
	return 0;
}

GLOBAL int wait_send_long_hold(struct work *work, __u64 end_ns)
{
	struct long_hold_record *record = work ? reserve_if_roomy(sizeof(*record)) : NULL;

	if (!work || !record)
		return 0;
	record->header = (struct record_header){ .kind = RECORD_LONG_HOLD, .time_ns = end_ns };
	record->key = work->tally.key;
	record->begin_ns = end_ns - work->tally.hold.held_ns;
	record->blame_ns = work->tally.ns;
	ring_commit(record, sizeof(*record));
	return 0;
}

/*
 * An acquisition is counted with its first part. A later part names the bucket of the histogram
 * that it was counted in, so that user space can move it. With a least length, nothing is booked
 * until the acquisition has reached that, and then all of it so far.
 */
GLOBAL int wait_book(struct work *work, const struct wait *wait, enum outcome outcome)
{
	const struct booking *part;
	struct tally *tally;
	__u64 before_ns;

	if (!work || !wait)
		return 0;
	part = &work->booking;
	tally = tally_begin(work, TALLY_WAIT, part->waiter.thread, wait->lock, part->waiter.stacks);
	before_ns = wait->earlier_ns + (part->from_ns - wait->begin_ns);
	tally->ns = elapsed_ns(part->from_ns, part->to_ns);
	tally->wait.longest_ns = wait_length_ns(work, wait);
	tally->wait.wakeup_ns = part->wakeup_ns;
	tally->key.wait.outcome = work->is_late ? OUTCOME_OPEN : outcome;
	tally->key.wait.flags = wait->flags;
	tally->key.wait.signs = wait->signs;
	tally->key.wait.basis = wait->basis;
	tally->key.wait.site = wait->site;
	tally->key.wait.bucket = bucket_of(tally->wait.longest_ns);
	if (tally->wait.longest_ns < config.min_wait_ns) {
		tally->key.wait.outcome = OUTCOME_TOO_SHORT;
		tally->count = may_sample() && wait->basis <= BASIS_EXAMPLE;
		return tally_add(work, part->to_ns);
	}
	if (before_ns < config.min_wait_ns) {
		tally->ns = tally->wait.longest_ns;
	} else if (before_ns) {
		tally->key.wait.is_continued = true;
		tally->key.wait.from_bucket = bucket_of(before_ns);
	}
	if (config.long_waits && wait->basis != BASIS_EXAMPLE &&
	    tally->key.wait.outcome != OUTCOME_PART &&
	    (!wait_has(wait->flags, TRAIT_IN_PIECES) || config.min_wait_ns) &&
	    tally->wait.longest_ns >= control.long_wait_ns)
		wait_send_long_wait(work, wait);
	return tally_add(work, part->to_ns);
}
