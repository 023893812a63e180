/*
 * The queues are a set-associative table. A slot belongs to its lock for as long as the lock has
 * waiters, and may then be claimed for another by an atomic swap of its id.
 */
#include "bpf/core/queue.h"

static __always_inline __u32 first_slot(__u64 lock)
{
	return (lock >> 20) % (LOCK_SLOTS / LOCK_WAYS) * LOCK_WAYS;
}

GLOBAL __u32 queue_find(__u64 lock)
{
	for (__u32 way = 0; way < LOCK_WAYS; way++) {
		const struct lock_state *state = queue_at(first_slot(lock) + way);

		if (state && state->id == lock)
			return first_slot(lock) + way;
	}
	return NO_SLOT;
}

/* Claims the slot without waiters that has been quiet for longest, or returns NO_SLOT. */
static __always_inline __u32 claim_slot(__u64 lock)
{
	__u64 oldest_ns = ~0ULL, former;
	struct lock_state *state;
	__u32 slot = NO_SLOT;

	for (__u32 way = 0; way < LOCK_WAYS; way++) {
		state = queue_at(first_slot(lock) + way);
		if (state && !(state->accrual & WAITER_MASK) && state->since_ns < oldest_ns) {
			oldest_ns = state->since_ns;
			slot = first_slot(lock) + way;
		}
	}
	state = queue_at(slot);
	if (!state)
		return NO_SLOT;
	former = state->id;
	if (former == lock)
		return slot;
	if (__sync_val_compare_and_swap(&state->id, former, lock) != former)
		return queue_find(lock);
	/* A waiter of the former lock may have slipped in, and keeps its account. */
	if (!(state->accrual & WAITER_MASK))
		state->taken = state->accrual;
	state->released_ns = 0;
	/* This is the larger member of the union, so it clears both. */
	state->kernel = (struct kernel_lock_state){ 0 };
	return slot;
}

GLOBAL __u32 queue_enter(__u64 lock, __u64 now_ns)
{
	__u32 slot = queue_find(lock);
	struct lock_state *state;

	if (slot == NO_SLOT)
		slot = claim_slot(lock);
	state = queue_at(slot);
	if (!state)
		return NO_SLOT;
	/* A release may come between the next two steps, and must not find an old time, or none. */
	if (!(*(volatile __u64 *)&state->accrual & WAITER_MASK))
		state->since_ns = now_ns;
	if (!(__sync_fetch_and_add(&state->accrual, 1 - (now_ns << WAITER_BITS)) & WAITER_MASK))
		state->since_ns = now_ns;
	return slot;
}

GLOBAL __u32 queue_enter_user(__u64 id, __u64 blame_id, __u64 now_ns)
{
	__u32 slot = queue_enter(id, now_ns);
	struct lock_state *state = queue_at(slot);

	if (!state)
		return NO_SLOT;
	state->user.blame_id = blame_id;
	if ((state->accrual & WAITER_MASK) > 1)
		state->user.is_crowded = true;
	else
		state->user.busy_since_ns = now_ns;
	return slot;
}

GLOBAL int queue_leave(__u32 slot, __u32 queue_slot, __u64 now_ns)
{
	struct lock_state *state = queue_at(slot), *queue = queue_at(queue_slot);

	if (state)
		__sync_fetch_and_add(&state->accrual, (now_ns << WAITER_BITS) - 1);
	if (queue)
		__sync_fetch_and_add(&queue->accrual, (now_ns << WAITER_BITS) - 1);
	return 0;
}

GLOBAL int queue_take(struct blame *blame, __u64 horizon_ns, __u64 most_waiters)
{
	struct lock_state *state = blame ? queue_at(blame->slot) : NULL;
	__u64 taken, accrual, waiters, amount, most;

	if (!blame || !state)
		return 0;
	taken = *(volatile __u64 *)&state->taken;
	accrual = *(volatile __u64 *)&state->accrual;
	waiters = accrual & WAITER_MASK;
	amount = accrual - waiters + (waiters * blame->at_ns << WAITER_BITS) - taken;
	blame->since_ns = state->since_ns > horizon_ns ? state->since_ns : horizon_ns;
	if ((__s64)amount <= 0)
		return 0;
	if (horizon_ns) {
		waiters = waiters < most_waiters ? waiters : most_waiters;
		most = (waiters ?: 1) * elapsed_ns(horizon_ns, blame->at_ns) << WAITER_BITS;
		amount = amount < most ? amount : most;
	}
	if (__sync_val_compare_and_swap(&state->taken, taken, taken + amount) == taken) {
		blame->ns = amount >> WAITER_BITS;
		state->since_ns = blame->at_ns;
	}
	return 0;
}
