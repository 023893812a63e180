/* Finds a lock's slot. A slot belongs to its lock for as long as the lock has waiters. */
#include "bpf/core/blame.h"

static __always_inline __u32 first_slot(__u64 lock)
{
	return (lock >> 20) % (LOCK_SLOTS / LOCK_WAYS) * LOCK_WAYS;
}

GLOBAL __u32 blame_find(__u64 lock)
{
	for (__u32 way = 0; way < LOCK_WAYS; way++) {
		const struct lock_state *state = blame_state(first_slot(lock) + way);

		if (state && state->id == lock)
			return first_slot(lock) + way;
	}
	return NO_SLOT;
}

/* The slot without waiters that has been quiet for longest. */
static __always_inline __u32 claim(__u64 lock)
{
	__u64 oldest_ns = ~0ULL, former;
	struct lock_state *state;
	__u32 slot = NO_SLOT;

	for (__u32 way = 0; way < LOCK_WAYS; way++) {
		state = blame_state(first_slot(lock) + way);
		if (state && !(state->accrual & WAITER_MASK) && state->since_ns < oldest_ns) {
			oldest_ns = state->since_ns;
			slot = first_slot(lock) + way;
		}
	}
	state = blame_state(slot);
	if (!state)
		return NO_SLOT;
	former = state->id;
	if (former == lock)
		return slot;
	if (__sync_val_compare_and_swap(&state->id, former, lock) != former)
		return blame_find(lock);
	/* A waiter of the former lock may have slipped in, and keeps its account. */
	if (!(state->accrual & WAITER_MASK))
		state->taken = state->accrual;
	state->released_ns = 0;
	/* The larger of the two. */
	state->kernel = (struct kernel_lock_state){ 0 };
	return slot;
}

GLOBAL __u32 blame_enter(__u64 lock, __u64 now_ns)
{
	__u32 slot = blame_find(lock);
	struct lock_state *state;

	if (slot == NO_SLOT)
		slot = claim(lock);
	state = blame_state(slot);
	if (!state)
		return NO_SLOT;
	if (!(__sync_fetch_and_add(&state->accrual, 1 - (now_ns << WAITER_BITS)) & WAITER_MASK))
		state->since_ns = now_ns;
	return slot;
}

GLOBAL __u32 blame_enter_user(__u64 id, __u64 blame_id, __u64 now_ns)
{
	__u32 slot = blame_enter(id, now_ns);
	struct lock_state *state = blame_state(slot);

	if (!state)
		return NO_SLOT;
	state->user.blame_id = blame_id;
	if ((state->accrual & WAITER_MASK) > 1)
		state->user.is_crowded = true;
	else
		state->user.busy_since_ns = now_ns;
	return slot;
}

GLOBAL int blame_leave(__u32 slot, __u32 queue_slot, __u64 now_ns)
{
	struct lock_state *state = blame_state(slot), *queue = blame_state(queue_slot);

	if (state)
		__sync_fetch_and_add(&state->accrual, (now_ns << WAITER_BITS) - 1);
	if (queue)
		__sync_fetch_and_add(&queue->accrual, (now_ns << WAITER_BITS) - 1);
	return 0;
}

/* These are a luxury, and leave most of the ring to the rest. */
#define LONG_WAIT_FILL 32

GLOBAL int blame_send_long_wait(struct work *work, const struct wait *wait)
{
	struct long_wait_record *record;

	if (!work || !wait || ring_fill() >= LONG_WAIT_FILL ||
	    (config.has_switches && !counted_of_last_ns(work, work->tally.wait.longest_ns)))
		return 0;
	record = ring_reserve(sizeof(*record));
	if (!record)
		return 0;
	record->header =
		(struct record_header){ .kind = RECORD_LONG_WAIT, .time_ns = work->now_ns };
	record->key = work->tally.key;
	record->blame_id = wait->blame_id;
	record->begin_ns = wait->begin_ns - wait->earlier_ns;
	record->sleep_begin_ns = wait->begin_ns;
	ring_commit(record, sizeof(*record));
	return 0;
}

GLOBAL int blame_send_long_hold(struct work *work, __u64 end_ns)
{
	struct long_hold_record *record;

	if (!work || ring_fill() >= LONG_WAIT_FILL)
		return 0;
	record = ring_reserve(sizeof(*record));
	if (!record)
		return 0;
	record->header = (struct record_header){ .kind = RECORD_LONG_HOLD, .time_ns = end_ns };
	record->key = work->tally.key;
	record->begin_ns = end_ns - work->tally.hold.held_ns;
	record->blame_ns = work->tally.ns;
	ring_commit(record, sizeof(*record));
	return 0;
}
