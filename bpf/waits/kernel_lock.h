/*
 * Ids and owners of the kernel's locks, and the steps of their waits that the contention hooks, the
 * scheduler's hooks and the scan share. A lock is known by its address, and is only ever read in
 * ways that cannot fault. kernel_lock.bpf.c says how holders are found.
 */
#pragma once

#include "bpf/waits/holder.h"

/* Makes the flags of a wait for a kernel lock from the kernel's own LCB_F_ flags. */
#define KERNEL_WAIT(details) (WAIT_OF(WAIT_KIND_KERNEL_LOCK) | (details))

/* A semaphore or an rt-mutex begins with a spinlock, so the address alone is not enough. */
static __always_inline __u64 kernel_lock_id(__u64 address, __u32 flags)
{
	return hash_mix(wait_is_spinlock(flags), address) | 1;
}

/* Announces the lock, with a hint if it is one of this task's own, an inode's or an open file's. */
int kernel_lock_announce(__u64 task, __u64 address, __u32 flags);

static __always_inline struct resource kernel_lock_resource(__u64 address, __u32 flags)
{
	return (struct resource){ .lock = address ? kernel_lock_id(address, flags) : 0,
				  .address = address,
				  .flags = flags };
}

static __always_inline void kernel_wait_note_event(struct thread *thread, struct task_struct *task,
						   __u32 flags)
{
	thread->contention.flags = flags;
	thread->contention.sleeps = task->nvcsw;
	thread->contention.runtime_ns = task->se.sum_exec_runtime;
}

/* Opens a thread's wait for a lock that it may sleep on. `address` is 0 if that is unknown. */
static __always_inline void kernel_wait_open(struct work *work, struct thread *thread,
					     __u64 address, __u32 flags, __u64 begin_ns)
{
	thread->contention.nested = 0;
	work->resource = kernel_lock_resource(address, flags);
	wait_open(&thread->wait, &work->resource, 0, begin_ns);
}

static __always_inline bool spin_is_open(const struct work *work)
{
	return work->spin.wait.booked_ns;
}

/* Closes the CPU's spin without booking it, for a thread's wait to take over. Returns its start. */
static __always_inline __u64 spin_hand_over(struct work *work)
{
	return wait_close(work, &work->spin.wait, false, work->spin.wait.begin_ns);
}

/*
 * A mutex's spinner may give up the CPU. If its spin is part of a storm, and so is the CPU's, this
 * makes it the thread's wait.
 */
static __always_inline void kernel_wait_adopt_spin(struct work *work, struct task_struct *task,
						   struct thread *thread)
{
	const struct spin *spin = &work->spin;

	if (!spin_is_open(work) || !(spin->wait.flags & WAIT_MUTEX) ||
	    spin->switch_id >> 32 != (__u32)task->pid)
		return;
	thread->contention.owner = spin->owner;
	kernel_wait_note_event(thread, task, spin->wait.flags | WAIT_SPIN);
	kernel_wait_open(work, thread, spin->wait.address, spin->wait.flags, spin_hand_over(work));
}

/* Returns the address of the task that holds a sleeping lock exclusively, or 0 if none shows. */
static __always_inline __u64 kernel_lock_owner(__u64 address, __u32 flags)
{
	__u64 owner;

	if (flags & WAIT_MUTEX) {
		struct mutex *mutex = (struct mutex *)address;

		owner = bpf_core_field_exists(mutex->owner) ? BPF_CORE_READ(mutex, owner.counter)
							    : 0;
	} else if (flags == KERNEL_WAIT(WAIT_RT)) {
		struct rt_mutex_base *mutex = (struct rt_mutex_base *)address;

		owner = (__u64)BPF_CORE_READ(mutex, owner);
	} else if (flags == KERNEL_WAIT(WAIT_READ) || flags == KERNEL_WAIT(WAIT_WRITE)) {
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
	__u32 slot = queue_find(lock);
	struct lock_state *state = queue_at(slot);
	struct thread *thread;
	struct holder holder;
	struct blame blame;

	if (!state || !(state->accrual & WAITER_MASK))
		return;
	thread = thread_find(task);
	/* One waiter for an rwsem may wake others. */
	if (thread && thread->wait.booked_ns && thread->wait.lock == lock)
		return;
	blame = wait_release(&state->released_ns, slot, 0, ALL_WAITERS, work->now_ns);
	if (!blame.ns)
		return;
	holder.thread = thread_id(task);
	holder.stacks =
		stacks_for(context, true, thread != NULL, work, holder.thread - lock, blame.ns);
	wait_charge(work, lock, &holder, HOLD_RELEASE, blame);
	holder_add(work, thread, blame);
}
