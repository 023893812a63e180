/*
 * Waits that are no futex call. Such a wait lasts from the thread's leaving the CPU until it is
 * back, and the thread that wakes it has released the lock. The scheduler's hooks call
 * sleep_begin() as it leaves, sleep_release() as it is woken, and sleep_end() as it comes back.
 */
#pragma once

#include "bpf/waits/file_poll.h"
#include "bpf/waits/kernel_sleep.h"
#include "bpf/waits/semaphore.h"

/* A lock that is polled is slept for many times: sleeps this close together are one acquisition. */
#define POLLING_GAP_NS 1000000

/*
 * Called as the period in thread->off ends. Before a thread goes back to an interrupted sleep, it
 * may be preempted, or wait for another lock as it checks for deadlocks. That is no part of the
 * gap.
 */
static __always_inline void sleep_discount_delay(struct thread *thread, __u64 end_ns)
{
	if (thread->slept.lock && thread->slept.was_interrupted && thread->off.from_ns &&
	    (thread->off.state == TASK_IS_RUNNABLE || thread->wait.booked_ns))
		thread->slept.until_ns += elapsed_ns(thread->off.from_ns, end_ns);
}

/* An adopted sleep that no lock has claimed by this age is not left for its site to explain. */
#define NO_WAIT_AFTER_NS 1000000000

/* Whether user space is asked about the place of this task's sleep. */
static __always_inline bool sleep_needs_place(struct task_struct *task)
{
	return config.user_waits && has_user_stack(task) &&
	       (config.asks_of_all_sleeps || arch_is_in_timed_sleep(task));
}

/* Fills in `resource` if the sleep is for a file lock or a System V semaphore. */
static __always_inline void sleep_identify_kept(struct work *work, struct task_struct *task,
						struct thread *thread, struct resource *resource,
						__u32 place_flags)
{
	enum queueing_call call = arch_queueing_call(task);

	if (call == QUEUEING_FOR_FILE)
		file_lock_identify(work, task, thread, resource);
	else if (call == QUEUEING_FOR_SEMAPHORE)
		semaphore_identify(work, task, thread, resource);
	else
		file_poll_identify(task, thread, resource, place_flags);
}

/* Makes a wait of the sleep in thread->off. */
int sleep_open(struct thread *thread, const struct resource *resource);

/* Sets work->resource to the user lock that the sleep in thread->off is for, or to zeros. */
static __always_inline void sleep_identify(struct work *work, struct task_struct *task,
					   struct thread *thread, bool is_current)
{
	struct place place = { 0 };
	bool is_told = may_be_server(task) && server_identify(work, address_of(task));

	if (!is_told)
		work->resource = (struct resource){ 0 };
	if (!is_told && sleep_needs_place(task)) {
		__u64 stack = thread->off.stacks.user;

		place = is_current ? place_ask(stack, WAIT_OF(WAIT_KIND_SLEEP)) : place_find(stack);
		thread->off.is_unclassified = config.asks_of_all_sleeps && stack && !place.flags;
		if (place.flags & PLACE_SLEEP)
			work->resource = (struct resource){ .lock = place_queue_id(place.queue),
							    .flags = WAIT_OF(WAIT_KIND_SLEEP) |
								     WAIT_BY_PLACE };
	}
	if (config.user_waits && has_user_stack(task))
		sleep_identify_kept(work, task, thread, &work->resource, place.flags);
}

/* This is sleep_identify() for the current task, as a function that is verified only once. */
int sleep_identify_current(struct work *work, struct thread *thread);

/*
 * Opens a wait if the sleep in thread->off is for a lock. The task is asleep or, if `is_current`,
 * about to be: only then can its memory be read.
 */
static __always_inline void sleep_begin(void *context, struct work *work, struct task_struct *task,
					struct thread *thread, bool is_current)
{
	if (is_current)
		sleep_identify_current(work, thread);
	else
		sleep_identify(work, task, thread, false);
	if (!work->resource.lock && kernel_sleep_is_possible(task, thread))
		kernel_sleep_find(context, work, task, is_current, &work->resource);
	if (!work->resource.lock)
		return;
	sleep_open(thread, &work->resource);
	thread->off_id = thread_id(task);
}

/*
 * Closes and books the wait of a thread that is back on a CPU. That need not be the current task,
 * so the stacks are those with which it left.
 */
int sleep_end(struct work *work, struct thread *thread, __u64 end_ns);
/*
 * Books a sleep that has ended while its place was unclassified. Its time is kept in case it was a
 * wait, but its holders are unknown.
 */
int sleep_end_unclassified(struct work *work, struct thread *thread, __u64 thread_id, __u64 end_ns);

/*
 * Books a sleep that began while the sampler had its thread, and that no scan has found a lock for.
 * As with the sampler's own, user space goes by its site.
 */
int sleep_end_adopted(struct work *work, struct thread *thread, __u64 end_ns);

static __always_inline bool is_on_own_stack(struct task_struct *task, const void *context)
{
	__u64 base = (__u64)BPF_CORE_READ(task, stack);

	return address_of(context) - base < address_of(arch_user_registers(task)) - base;
}

/*
 * Whether the current task is itself the one that ends a wait with these flags. An interrupt lands
 * on any task, and runs on a stack of its own or outside a system call. A page fault is outside one
 * too, and may release a kernel lock.
 */
static __always_inline bool is_own_wake(const void *context, __u32 flags)
{
	struct task_struct *task = bpf_get_current_task_btf();

	return is_on_own_stack(task, context) &&
	       (wait_has(flags, TRAIT_KERNEL) || task->flags & PF_KTHREAD ||
		arch_call_number(arch_user_registers(task)) >= 0);
}

/* Whether the current task is waking a thread that it has not given the lock, as to cancel it. */
int sleep_is_interrupted(struct work *work, __u64 cancel_word);

/* Books the current task, which is waking `sleeper`, as the holder of what that one waits for. */
int sleep_release(struct work *work, struct thread *sleeper, __u64 kernel_stack);
