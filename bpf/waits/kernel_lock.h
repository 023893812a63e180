/* Ids and owners of the kernel's locks. */
#pragma once

#include "bpf/core/wait.h"

/* A semaphore or an rt-mutex begins with a spinlock, so the address alone is not enough. */
static __always_inline __u64 kernel_lock_id(__u64 address, __u32 flags)
{
	return hash_mix(wait_is_spinlock(flags), address) | 1;
}

/* Recognises the lock if it is one of this task's own, an inode's or an open file's. */
int kernel_lock_announce(__u64 task, __u64 address, __u32 flags);

static __always_inline bool wait_is_traced_by_contention(__u32 flags)
{
	return wait_kind(flags) == WAIT_KIND_KERNEL_LOCK;
}

/* `address` is 0 if it is unknown. */
static __always_inline void kernel_wait_open(struct wait *wait, __u64 address, __u32 flags,
					     __u64 begin_ns)
{
	struct resource resource = { .lock = address ? kernel_lock_id(address, flags) : 0,
				     .address = address,
				     .flags = flags };

	wait_open(wait, &resource, begin_ns);
}

static __always_inline void kernel_wait_note_event(struct wait *wait, struct task_struct *task,
						   __u32 flags)
{
	wait->event.flags = flags;
	wait->event.sleeps = task->nvcsw;
	wait->event.runtime_ns = task->se.sum_exec_runtime;
}

/* A mutex's spinner may give up the CPU. If its spin is a storm's, it then becomes the thread's
 * wait. */
static __always_inline void kernel_wait_adopt_spin(struct work *work, struct task_struct *task,
						   struct wait *wait)
{
	struct spin *spin = &work->spin;

	if (!spin->address || !(spin->flags & WAIT_MUTEX) ||
	    spin->switch_id >> 32 != (__u32)task->pid)
		return;
	wait->earlier_ns = 0;
	wait->owner = spin->owner;
	kernel_wait_note_event(wait, task, spin->flags | WAIT_SPIN);
	kernel_wait_open(wait, spin->address, spin->flags, spin->begin_ns);
	spin->address = 0;
}

/* The address of the task that holds a sleeping lock exclusively, or 0. */
static __always_inline __u64 kernel_lock_owner(__u64 address, __u32 flags)
{
	__u64 owner;

	if (flags & WAIT_MUTEX) {
		struct mutex *mutex = (struct mutex *)address;

		owner = bpf_core_field_exists(mutex->owner) ? BPF_CORE_READ(mutex, owner.counter)
							    : 0;
	} else if (flags == (WAIT_OF(WAIT_KIND_KERNEL_LOCK) | WAIT_RT)) {
		struct rt_mutex_base *mutex = (struct rt_mutex_base *)address;

		owner = (__u64)BPF_CORE_READ(mutex, owner);
	} else if (flags == (WAIT_OF(WAIT_KIND_KERNEL_LOCK) | WAIT_READ) ||
		   flags == (WAIT_OF(WAIT_KIND_KERNEL_LOCK) | WAIT_WRITE)) {
		struct rw_semaphore *semaphore = (struct rw_semaphore *)address;

		owner = bpf_core_field_exists(semaphore->owner)
				? BPF_CORE_READ(semaphore, owner.counter)
				: 0;
		/* A reader's mark outlives its hold. */
		if (owner & RWSEM_READER_OWNED)
			return 0;
	} else {
		return 0;
	}
	return owner & ~OWNER_FLAGS;
}

/* Books the current task as the holder that releases this lock now. */
static __always_inline void kernel_lock_release(void *context, struct work *work, __u64 lock)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 slot = blame_find(lock);
	struct lock_state *state = blame_state(slot);
	struct thread *thread;
	struct holder holder;
	struct blame blame;

	if (!state || !(state->accrual & WAITER_MASK))
		return;
	thread = thread_find(task);
	/* One waiter for an rwsem may wake others. */
	if (thread && thread->wait.booked_ns && thread->wait.lock == lock)
		return;
	state->released_ns = work->now_ns;
	blame = blame_take(slot, work->now_ns);
	if (!blame.ns)
		return;
	holder.thread = thread_id(task);
	holder.stacks =
		stacks_for(context, true, thread != NULL, work, holder.thread - lock, blame.ns);
	blame_tally(work, lock, &holder, HOLD_RELEASE, blame);
	activity_add_hold(work, thread, blame.since_ns, blame.at_ns);
}
