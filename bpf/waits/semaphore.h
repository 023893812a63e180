/*
 * Waits for System V semaphores. Whether one is a lock or a signal, user space judges by signs. The
 * wait is found from the sleeper's entry in the semaphore's queue, and goes on as sleep.h
 * describes.
 */
#pragma once

#include "bpf/waits/queue_entry.h"

/* Fills in `resource` from the struct sem_queue at `queue`, unless that only waits for zero. */
int semaphore_describe(struct thread *thread, struct resource *resource, __u64 queue, __u32 set);

/*
 * Finds what a task in semop() waits for. It leaves `resource` alone unless the task is queued for
 * a semaphore.
 */
static __always_inline void semaphore_identify(struct work *work, struct task_struct *task,
					       struct thread *thread, struct resource *resource)
{
	__s64 list = bpf_core_field_offset(struct sem_queue, list);
	__u64 link =
		queue_entry_of(work, task, list - bpf_core_field_offset(struct sem_queue, sleeper));

	if (link)
		semaphore_describe(thread, resource, link - list, arch_semaphore_set(task));
}

/* Whether the current task, which is waking `sleeper`, has given it the semaphore. */
static __always_inline bool semaphore_note_wake(struct task_struct *task, struct thread *waker,
						struct thread *sleeper)
{
	struct sem_queue *queue = (void *)sleeper->queued.entry;
	__u64 process = (__u64)BPF_CORE_READ(task, group_leader, thread_pid);

	/*
	 * The status is -EINTR until the operation is done, and -EIDRM if the set is being removed.
	 */
	if (BPF_CORE_READ(queue, status))
		return false;
	sleeper->wait.signs |= SIGN_WATCHED;
	if (process == sleeper->queued.behind || (waker && waker->wait.lock == sleeper->wait.lock))
		sleeper->wait.signs |= SIGN_BY_PAST_WAITER;
	return true;
}
