/*
 * Signs that tell a lock from a wait for work, where the stack does not. User space weighs them.
 *
 * A thread that is woken has a *turn*, until it next waits there. In a lock's queue, the thread
 * whose turn it is passes it on, to one that was already waiting when it got it. And none can come
 * back, while others have waited all along, without having woken one of them; an idle worker does.
 */
#pragma once

#include "bpf/core/wait.h"
#include "bpf/stacks/stacks.h"

/* A thread that is back in the queue this soon found the lock taken again, and had no turn. */
#define REAL_TURN_NS 100000
/* Wakes of single threads that come this close together are one broadcast. */
#define BROADCAST_GAP_NS 20000

/*
 * Returns a hash of the current task's instruction and stack depth. It stands for the place, and
 * costs much less than a stack.
 */
static __always_inline __u64 visit_spot(struct work *work)
{
	struct cursor cursor = arch_user_cursor(bpf_get_current_task_btf());

	return hash_mix(cursor.frame + vm_mark(work), cursor.sp);
}

/* Returns the thread's last wait at this spot, or NULL if it remembers none. */
static __always_inline struct visit *visit_at(struct thread *thread, __u64 spot)
{
#pragma clang loop unroll(full)
	for (__u32 i = 0; i < VISITS; i++)
		if (thread->visits[i].spot == spot)
			return &thread->visits[i];
	return NULL;
}

/* Returns the index of the thread's last wait in this queue or on this word, or else VISITS. */
__u32 visit_index(struct thread *thread, __u64 queue, __u64 word);

static __always_inline struct visit *visit_in(struct thread *thread, __u64 queue, __u64 word)
{
	__u64 index = visit_index(thread, queue, word);

	if (index >= VISITS)
		return NULL;
	/* Else the compiler drops the mask, and the verifier loses the bounds. */
	barrier_var(index);
	return &thread->visits[index % VISITS];
}

/* Returns when the thread was last woken from a wait that it remembers, or 0 if it never was. */
__u64 visit_latest_wake_ns(struct thread *thread);

/*
 * These set the signs of the current thread's wait: the first just after it is opened, and the
 * second after it is closed and before it is booked.
 */
int behaviour_note_begin(struct thread *thread);
int behaviour_note_end(struct work *work, struct thread *thread, __u64 stack, int was_woken);
/* Leaves in the word's state what the woken thread needs to know. `waker` may be NULL. */
int behaviour_note_wake(struct work *work, struct thread *waker, struct lock_state *word,
			__u64 queue, int wakes_many);
