/* Opens, books and closes a thread's wait, whether for a futex or for a kernel lock. */
#pragma once

#include "bpf/blame.h"
#include "bpf/bucket.h"

static __always_inline void wait_open(struct wait *wait, __u64 lock, __u64 address, __u32 flags,
				      __u64 now_ns)
{
	wait->begin_ns = now_ns;
	wait->lock = lock;
	wait->address = address;
	wait->flags = flags;
	wait->slept = false;
	wait->slot = lock ? blame_enter(lock, now_ns) : NO_SLOT;
	arch_store_release(&wait->booked_ns, now_ns);
}

/* Returns how far it was booked; 0 if none was open. */
static __always_inline __u64 wait_close(struct wait *wait, __u64 now_ns)
{
	__u64 booked_ns = __sync_lock_test_and_set(&wait->booked_ns, 0);
	struct lock_state *state = blame_state(wait->slot);

	if (booked_ns && state)
		blame_leave(state, now_ns);
	return booked_ns;
}

/* Moves a mark of how far time is booked up to now. Returns where it was; 0 if another was first.
 */
static __always_inline __u64 advance_mark(__u64 *mark_ns, __u64 booked_ns, __u64 now_ns)
{
	if (!booked_ns || booked_ns >= now_ns ||
	    __sync_val_compare_and_swap(mark_ns, booked_ns, now_ns) != booked_ns)
		return 0;
	return booked_ns;
}

/* Starts the tally of the part of a wait since `booked_ns`. */
static __always_inline struct tally *wait_tally(struct work *work, const struct wait *wait,
						__u64 booked_ns, const struct holder *waiter,
						enum outcome outcome)
{
	struct tally *tally =
		tally_begin(work, TALLY_WAIT, waiter->thread, wait->lock, waiter->stacks);
	__u64 before_ns = wait->earlier_ns + (booked_ns - wait->begin_ns);

	tally->ns = elapsed_ns(booked_ns, work->now_ns);
	tally->wait.longest_ns = before_ns + tally->ns;
	tally->key.wait.outcome = work->is_late ? OUTCOME_OPEN : outcome;
	tally->key.wait.flags = wait->flags;
	tally->key.wait.bucket = bucket_of(tally->wait.longest_ns);
	if (tally->wait.longest_ns < config.min_wait_ns) {
		tally->count = 0;
	} else if (before_ns < config.min_wait_ns) {
		tally->ns = tally->wait.longest_ns;
	} else if (before_ns) {
		tally->key.wait.is_continued = true;
		tally->key.wait.from_bucket = bucket_of(before_ns);
	}
	if (config.long_waits && tally->count && tally->key.wait.outcome != OUTCOME_PART &&
	    elapsed_ns(wait->begin_ns, work->now_ns) >= control.long_wait_ns)
		blame_send_long_wait(work, wait->slot, wait->begin_ns);
	return tally;
}

/* The scheduler's hook takes no stacks inside a wait, since its end takes them anyway. */
static __always_inline void wait_label_stretches(struct thread *thread, struct stacks stacks)
{
	for (__u32 back = 1; back <= STRETCHES; back++) {
		struct stretch *stretch =
			&thread->stretches[(thread->stretch_count - back) % STRETCHES];

		if (stretch->from_ns < thread->wait.begin_ns)
			break;
		stretch->stacks = stacks;
	}
}
