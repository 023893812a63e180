/*
 * Reads what a thread is doing, for the task iterator to hand to user space. The thread keeps
 * running meanwhile, so a wait is reported only if the task's own state bears it out.
 */
#pragma once

#include "bpf/hooks/glance.h"
#include "bpf/stacks/switch_stacks.h"
#include "bpf/threads/roster.h"
#include "bpf/waits/futex.h"
#include "bpf/waits/kernel_lock.h"
#include "bpf/waits/kernel_wait_search.h"
#include "bpf/waits/sleep.h"

#define JUST_WOKEN_NS 1000000

/* Whether the task's own state bears out its open wait for a kernel lock. */
static __always_inline bool is_in_kernel_wait(struct work *work, struct task_struct *task,
					      const struct wait *wait)
{
	bool can_tell = config.slow_paths[0].end && !(wait->flags & WAIT_RT);
	__u64 address;

	return !control.has_missed_ends || find_kernel_wait(work, task, &address) ||
	       (!can_tell && thread_state(task) == TASK_IS_BLOCKED);
}

/* An open wait whose end was missed must not be taken for a long one. */
static __always_inline void snapshot_wait(struct work *work, struct task_struct *task,
					  const struct thread *thread,
					  struct thread_snapshot *snapshot)
{
	const struct wait *wait = &thread->wait;
	const struct lock_state *queue;
	struct futex_call futex;

	if (!wait->booked_ns || snapshot->state == TASK_IS_RUNNING || snapshot->exited)
		return;
	if (!wait_has(wait->flags, TRAIT_SLEEP) &&
	    !(wait_has(wait->flags, TRAIT_KERNEL) ? is_in_kernel_wait(work, task, wait)
						  : futex_is_waiting(task, &futex)))
		return;
	if (wait_kind(wait->flags) == WAIT_KIND_KERNEL_LOCK && wait->address) {
		__u64 owner = kernel_lock_owner(wait->address, wait->flags);

		kernel_lock_announce(address_of(task), wait->address, wait->flags);
		snapshot->owner = owner ? thread_id_at(owner) : 0;
		snapshot->owner_tid = owner ? task_tid(owner) : 0;
	}
	snapshot->lock = wait->lock;
	snapshot->address = wait->address;
	snapshot->wait_flags =
		wait->flags |
		(wait_kind(wait->flags) != WAIT_KIND_FUTEX ? 0 : futex_word_flags(wait));
	snapshot->blame_id = wait->blame_id;
	queue = queue_at(wait_queue_slot(wait));
	snapshot->unreleased_since_ns = wait->queued_ns;
	barrier();
	if (wait->flags & WAIT_RECHECKS)
		snapshot->stall_id = hash_mix(snapshot->thread, wait->queued_ns);
	else if (queue)
		snapshot->unreleased_since_ns = queue->since_ns;
}

/*
 * A scan often preempts the very holder that it looks for. So a sampled thread is taken to be
 * running if it has been since the last tick.
 */
static __always_inline enum task_state state_for_scan(struct task_struct *task,
						      const struct roster_entry *entry)
{
	enum task_state state = state_from_outside(task);
	bool has_just_run = entry && entry->is_sampled && !entry->switches && control.is_sampling &&
			    control.pass == PASS_LIST;

	return state == TASK_IS_RUNNABLE && has_just_run ? TASK_IS_RUNNING : state;
}

static __always_inline void take_snapshot(struct work *work, struct task_struct *task,
					  struct thread *thread, const struct roster_entry *entry)
{
	struct thread_snapshot *snapshot = &work->snapshot;
	__u64 address = address_of(task);

	glance_at_task(task, snapshot, state_for_scan(task, entry));
	snapshot->taken_ns = work->now_ns;
	snapshot->thread = thread_id(task);
	if (snapshot->state == TASK_IS_RUNNING) {
		const struct sample *last =
			&thread->history.samples[(thread->history.sample_count - 1) % SAMPLES];

		snapshot->since_ns = history_period(&thread->history, 1)->to_ns;
		if (!thread->is_sampled ||
		    elapsed_ns(last->time_ns, work->now_ns) < (work->now_ns < control.late_loop_ns
								       ? 2 * LONG_SLEEP_NS
								       : LONG_SLEEP_NS)) {
			snapshot->user_stack = last->stacks.user;
			snapshot->kernel_stack = last->stacks.kernel;
		}
		/* One that has only just woken, as for a timer, is still about where it slept. */
		if (!thread->is_sampled && last->time_ns < snapshot->since_ns &&
		    elapsed_ns(snapshot->since_ns, work->now_ns) < JUST_WOKEN_NS) {
			snapshot->user_stack = history_period(&thread->history, 1)->stacks.user;
			snapshot->kernel_stack = 0;
		}
		/* The verifier refuses a load that the compiler has merged with one from a task. */
		barrier();
		return;
	}
	if ((!traces_waits() && !config.offcpu) || control.pass == PASS_TURN)
		return;
	if (thread->off.from_ns) {
		snapshot->since_ns = thread->off.from_ns;
		snapshot->user_stack = switch_stacks_trusted(thread, work->now_ns).user;
		snapshot->kernel_stack = thread->off.stacks.kernel;
	}
	if (!snapshot->kernel_stack && !snapshot->exited)
		snapshot->kernel_stack = stacks_announce_kernel(
			work, bpf_get_task_stack(task, work->stack.frames, KERNEL_STACK_BYTES, 0),
			arch_is_in_empty_poll(task));
	if (!has_user_stack(task))
		return;
	if (!snapshot->user_stack)
		snapshot->user_stack = snapshot->sleep_id;
	snapshot->is_unclassified = sleep_needs_place(task);
	if (may_be_server(task)) {
		snapshot->program = server_program(address);
		snapshot->lacks_facts = snapshot->user_stack == snapshot->sleep_id &&
					!server_told_event(snapshot->sleep_id);
	}
	glance_at_stack(task, snapshot);
}
