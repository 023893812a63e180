/*
 * The stacks of a thread that is leaving the CPU. Nothing tells yet how long it will be away, and
 * once that is known its memory cannot be read. So a sleep has stacks that are its own.
 *
 * There are two exceptions, which *borrow* the user stack of an earlier period at the same
 * instruction and depth: a preemption, and a stack that needs a copy while the ring is filling up.
 * A period that turns out to be long gives such a stack up, and is shown without one.
 */
#pragma once

#include "bpf/stacks/stacks.h"

/* A thread can be preempted anywhere, so each CPU takes only so many of those stacks. */
#define BLAMED_PREEMPTION_GAP_NS 2000000
#define PREEMPTION_GAP_NS 20000000
#define PREEMPTION_BURST 8
/* For this long, later preemptions at the same place borrow such a stack without trying for one. */
#define PREEMPTION_TRUST_NS 100000000

/*
 * A kernel stack costs several user stacks, and mostly follows from the user stack. So its id is
 * remembered under `key`, with the places of its innermost return addresses above `sp`. The first
 * function returns that id if they all still lie there, and else 0. The second remembers the stack
 * whose frames are in the work area.
 */
__u64 switch_stacks_recognise(struct work *work, __u64 key, __u64 sp);
int switch_stacks_remember(struct work *work, __u64 key, __u64 sp, __u64 kernel_stack);

/* A thread whose periods are long has few of them, and can afford not to borrow. */
static __always_inline bool was_last_period_long(const struct thread *thread)
{
	return config.exact || thread->last_off_ns >= LONG_PERIOD_NS;
}

/* Sets the stacks of thread->off. `context` is the scheduler's hook's, on the task's own stack. */
static __always_inline void switch_stacks_take(void *context, struct work *work,
					       struct task_struct *task, struct thread *thread)
{
	struct stacks *stacks = &thread->off.stacks;
	__u64 sp = address_of(context), key;

	stacks->user = stacks_user(work, was_last_period_long(thread) ? WORTH_OWN : WORTH_WAIT);
	thread->has_borrowed_stack = work->is_stack_borrowed;
	key = hash_mix(thread->off.state, stacks->user ?: bpf_get_current_pid_tgid());
	stacks->kernel = config.exact ? 0 : switch_stacks_recognise(work, key, sp);
	if (stacks->kernel)
		return;
	stacks->kernel = stacks_announce_kernel(work, stacks_walk_kernel(context, work),
						arch_is_in_empty_poll(task));
	if (!config.exact)
		switch_stacks_remember(work, key, sp, stacks->kernel);
}

/*
 * Sets the stacks of a preemption in a thread's history. It needs no kernel stack beside a user
 * stack.
 */
static __always_inline void switch_stacks_take_preempted(void *context, struct work *work,
							 struct task_struct *task,
							 struct thread *thread)
{
	struct cursor cursor = arch_user_cursor(task);
	__u64 place = hash_mix(hash_mix(cursor.frame, cursor.sp), task->pid + vm_mark(work));
	struct recent_stacks *recent = recent_find(work, place);
	__u64 age_ns = work->now_ns - (recent ? recent->taken_ns : 0);
	bool is_blamed = thread_is_blamed(work, thread);
	__u64 gap_ns = is_blamed ? BLAMED_PREEMPTION_GAP_NS : PREEMPTION_GAP_NS;

	if (!config.exact && ((age_ns < PREEMPTION_TRUST_NS && !was_last_period_long(thread)) ||
			      !rate_limit(&work->preemption_credit_at_ns[is_blamed], work->now_ns,
					  gap_ns, PREEMPTION_BURST))) {
		if (recent && age_ns < RECENT_PERIOD_TICKS * TICK_NS)
			thread->off.stacks = recent->stacks;
		thread->has_borrowed_stack = true;
		return;
	}
	recent = recent_slot(work, place);
	recent->taken_ns = work->now_ns;
	recent->stacks.user = stacks_user(work, WORTH_SAMPLE);
	recent->stacks.kernel = recent->stacks.user ? 0 : stacks_kernel(context, work);
	thread->off.stacks = recent->stacks;
	thread->has_borrowed_stack = work->is_stack_borrowed;
}

/* Returns the stacks of thread->off, less a borrowed user stack if the period has grown long. */
static __always_inline struct stacks switch_stacks_trusted(const struct thread *thread,
							   __u64 now_ns)
{
	struct stacks stacks = thread->off.stacks;

	if (thread->has_borrowed_stack && elapsed_ns(thread->off.from_ns, now_ns) >= LONG_PERIOD_NS)
		stacks.user = 0;
	return stacks;
}

/* Fixes the stacks of thread->off as that period ends, and counts one that had to be given up. */
static __always_inline void switch_stacks_settle(struct work *work, struct thread *thread,
						 __u64 end_ns)
{
	struct stacks trusted = switch_stacks_trusted(thread, end_ns);

	if (trusted.user != thread->off.stacks.user &&
	    (config.offcpu || thread->off.state != TASK_IS_RUNNABLE))
		work->head.lost.stacks++;
	thread->off.stacks = trusted;
	thread->has_borrowed_stack = false;
	thread->last_off_ns = elapsed_ns(thread->off.from_ns, end_ns);
}
