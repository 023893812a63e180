#include "bpf/wait.h"

GLOBAL int wait_open(struct wait *wait, const struct identity *identity, __u64 now_ns)
{
	__u64 word;

	if (!wait || !identity)
		return 0;
	word = identity->word ? identity->word : identity->lock;
	wait->begin_ns = wait->queued_ns = now_ns;
	wait->lock = identity->lock;
	wait->label = identity->label ? identity->label : identity->lock;
	wait->address = identity->address;
	wait->pending = identity->pending;
	wait->flags = identity->flags;
	wait->released_ns = wait->nested = wait->signs = wait->slept = 0;
	wait->slot = wait->queue_slot = NO_SLOT;
	if (word)
		wait->slot = identity->flags & WAIT_KERNEL
				     ? blame_enter(word, now_ns)
				     : blame_enter_user(word, wait->label, now_ns);
	if (identity->queue)
		wait_join_queue(wait, identity->queue, wait->label);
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
