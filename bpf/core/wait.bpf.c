#include "bpf/core/wait.h"

GLOBAL int wait_open(struct wait *wait, const struct resource *resource, __u64 now_ns)
{
	__u64 word;

	if (!wait || !resource)
		return 0;
	word = resource->word ? resource->word : resource->lock;
	wait->begin_ns = wait->queued_ns = now_ns;
	wait->lock = resource->lock;
	wait->blame_id = resource->blame_id ? resource->blame_id : resource->lock;
	wait->address = resource->address;
	wait->pending = resource->pending;
	wait->flags = resource->flags;
	wait->released_ns = wait->nested = wait->signs = wait->slept = 0;
	wait->script_mark = wait->resumed_ns = 0;
	wait->slot = wait->queue_slot = NO_SLOT;
	if (word)
		wait->slot = wait_has(resource->flags, TRAIT_KERNEL)
				     ? blame_enter(word, now_ns)
				     : blame_enter_user(word, wait->blame_id, now_ns);
	if (resource->queue)
		wait_join_queue(wait, resource->queue, wait->blame_id);
	arch_store_release(&wait->booked_ns, now_ns);
	return 0;
}

GLOBAL __u64 wait_close(struct wait *wait, __u64 now_ns)
{
	__u64 booked_ns = wait ? __sync_lock_test_and_set(&wait->booked_ns, 0) : 0;

	if (!wait || !booked_ns)
		return 0;
	blame_leave(wait->slot, wait->queue_slot, now_ns);
	move_drop(wait->slot, now_ns);
	return booked_ns;
}

GLOBAL int wait_tally(struct work *work, const struct wait *wait, __u64 booked_ns,
		      const struct holder *waiter, enum outcome outcome)
{
	struct tally *tally;
	__u64 before_ns;

	if (!work || !wait || !waiter)
		return 0;
	tally = tally_begin(work, TALLY_WAIT, waiter->thread, wait->lock, waiter->stacks);
	before_ns = wait->earlier_ns + (booked_ns - wait->begin_ns);
	tally->ns = elapsed_ns(booked_ns, work->now_ns);
	tally->wait.longest_ns = before_ns + tally->ns;
	tally->key.wait.outcome = work->is_late ? OUTCOME_OPEN : outcome;
	tally->key.wait.flags = wait->flags;
	tally->key.wait.signs = wait->signs;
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
	    (wait_kind(wait->flags) != WAIT_KIND_YIELD || config.min_wait_ns) &&
	    tally->wait.longest_ns >= control.long_wait_ns)
		blame_send_long_wait(work, wait);
	return 0;
}
