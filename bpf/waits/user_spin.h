/*
 * Waits for user spinlocks, which never enter the kernel. CPU samples estimate the spinning. A
 * thread that is preempted while it spins is still waiting, and the scheduler's hook times that.
 */
#pragma once

#include "bpf/waits/futex.h"

/* Returns the id of the spinlock in whose loop the current task is, or 0 if no address shows. */
static __always_inline __u64 user_spin_identify(struct work *work, struct task_struct *task,
						struct thread *thread)
{
	struct futex_call word = { .address = arch_spun_lock(task), .flags = WAIT_SHARED };
	__u64 page_key, lock;

	if (!arch_is_user_address(word.address))
		return 0;
	page_key = shared_page_key(task, thread, &word, work->now_ns);
	lock = futex_id(task, page_key, word.address);
	futex_announce(address_of(task), lock, page_key ? image_of(task) : 0, &word);
	return lock;
}

/* Begins to time the current task's preemption, if it is in a spinlock's loop. */
static __always_inline void user_spin_switch_out(struct work *work, struct task_struct *task,
						 struct thread *thread)
{
	if (!has_user_stack(task) ||
	    !stacks_is_spinning(image_of(task) + control.salt, arch_user_cursor(task).frame))
		return;
	thread->off.lock = user_spin_identify(work, task, thread);
	thread->off.stacks = (struct stacks){ .user = stacks_user(work, WORTH_WAIT) };
	thread->has_borrowed_stack = work->is_stack_borrowed;
	thread->off_id = thread_id(task);
	arch_store_release(&thread->spin_booked_ns, work->now_ns);
}

/* Books the time so far for which a spinner has been preempted, if the thread is one. */
static __always_inline void user_spin_book(struct work *work, struct thread *thread, bool is_over,
					   __u64 end_ns)
{
	__u64 booked_ns = thread->spin_booked_ns;

	if (booked_ns)
		booked_ns = is_over ? __sync_lock_test_and_set(&thread->spin_booked_ns, 0)
				    : advance_mark(&thread->spin_booked_ns, booked_ns, end_ns);
	if (!booked_ns)
		return;
	tally_begin(work, TALLY_SPIN, thread->off_id, thread->off.lock, thread->off.stacks)->ns =
		elapsed_ns(booked_ns, end_ns);
	tally_add(work, end_ns);
}
