/*
 * musl's broadcast wakes one waiter. When that one has the mutex, it moves the next from its own
 * word to the mutex's, with a FUTEX_REQUEUE that wakes nobody, and so on down the line. So one
 * system call is a wait for the signal and then a wait for the mutex, and is booked as both.
 */
#pragma once

#include "bpf/core/moves.h"
#include "bpf/waits/futex.h"

/*
 * Joins the mutex's queue on behalf of the only waiter on a word. The thread that requeues that
 * waiter calls this, at its call's entry.
 */
static __always_inline int requeue_move(struct task_struct *task, struct thread *thread,
					__u32 word_slot, __u32 flags, __u64 now_ns)
{
	struct lock_state *word = queue_at(word_slot);
	struct futex_call mutex = { .flags = flags };
	__u64 lock, since_ns = thread->signalled_ns;
	struct call call;
	__u32 slot;

	if (!word || (word->accrual & WAITER_MASK) != 1)
		return 0;
	arch_read_call(task, &call);
	mutex.address = call.arguments[4];
	lock = futex_identify(task, thread, &mutex, false, now_ns).lock;
	slot = queue_enter_user(lock, lock, now_ns);
	if (slot == NO_SLOT)
		return 0;
	/* The line is in order of arrival, so a signal during this wait was for both threads. */
	if (since_ns < word->user.busy_since_ns)
		since_ns = now_ns;
	word->released_ns = now_ns;
	if (!move_put(word_slot, (struct move){ slot, now_ns - since_ns }))
		queue_leave(slot, NO_SLOT, now_ns);
	else if (!(word->accrual & WAITER_MASK)) /* It has left, and may have missed the note. */
		move_drop(word_slot, now_ns);
	return 0;
}

/* If a wait that is ending was moved, books its first part, and makes it a wait for the mutex. */
static __always_inline void requeue_adopt(struct work *work, struct task_struct *task,
					  struct wait *wait)
{
	struct move move = move_take(wait->slot);
	__u64 since_ns, booked_ns, now_ns = work->now_ns;
	const struct lock_state *word, *mutex;

	if (move.slot == NO_SLOT)
		return;
	word = queue_at(wait->slot);
	mutex = queue_at(move.slot);
	if (!word || !mutex)
		return;
	since_ns = word->released_ns - move.ready_ns;
	booked_ns = wait_close(work, wait, false, now_ns);
	if (!booked_ns) {
		queue_leave(move.slot, NO_SLOT, now_ns);
		return;
	}
	since_ns = since_ns < booked_ns ? booked_ns : since_ns > now_ns ? now_ns : since_ns;
	work->booking.to_ns = since_ns;
	work->booking.waiter.thread = thread_id(task);
	work->booking.waiter.stacks.user =
		stacks_trusted(wait, since_ns) ?: stacks_user(work, WORTH_OWN);
	wait_book(work, wait, OUTCOME_SLEPT);
	/* The thread that moved it has joined the mutex's queue on its behalf. */
	work->resource = (struct resource){ .lock = mutex->id,
					    .address = wait->address,
					    .flags = WAIT_MOVED | WAIT_CROWDED,
					    .is_unqueued = true };
	wait_open(wait, &work->resource, 0, since_ns);
	wait->slot = move.slot;
	wait->has_slept = true;
}

/* Notes when the thread was signalled, as a wait on a word of its own ends. */
static __always_inline void requeue_note_signal(struct thread *thread)
{
	const struct lock_state *word = queue_at(thread->wait.slot);

	if (word)
		thread->signalled_ns =
			thread->wait.flags & WAIT_MOVED ? thread->wait.begin_ns : word->released_ns;
}
