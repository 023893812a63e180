/*
 * The kernel's locks that fire no contention tracepoint: a folio's lock bit, and a jbd2 journal.
 * Their waiters sleep in ordinary wait queues, and keep their entries on their own stacks.
 */
#pragma once

#include "bpf/waits/holder.h"

/* The scheduler's hook takes at most this long to open a wait. */
#define OPENING_NS 50000

/* Fills in `resource` if the stack above `sp` has the task's entry in the queue of such a lock. */
int kernel_sleep_identify(struct work *work, __u64 task, __u64 sp, struct resource *resource);

/*
 * An idle kernel thread sleeps uninterruptibly too, but says that it is no load. A folio is often
 * unlocked while its waiter is still on its way off the CPU, which changes the waiter's state.
 */
static __always_inline bool kernel_sleep_is_possible(struct task_struct *task,
						     const struct thread *thread)
{
	return config.kernel_waits &&
	       (thread->off.state == TASK_IS_IO ||
		(task->__state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE);
}

/* `context` is that of the scheduler's hook, which lies on the stack of the current task. */
static __always_inline void kernel_sleep_find(void *context, struct work *work,
					      struct task_struct *task, bool is_current,
					      struct resource *resource)
{
	kernel_sleep_identify(work, address_of(task),
			      is_current ? address_of(context) : arch_kernel_sp(task), resource);
}

/* A wake that came before the wait was open was booked to no one, and the rest is its delay. */
static __always_inline void kernel_sleep_note_early_wake(struct thread *thread)
{
	struct wait *wait = &thread->wait;

	if (!wait->released_ns && thread->off.woken_ns < wait->begin_ns + OPENING_NS)
		wait->released_ns = wait->begin_ns;
}
