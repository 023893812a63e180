/*
 * Under a budget, a trace is made of *stretches*, with *rests* between them in which the hooks are
 * detached. The iterator books each thread's wait at a rest's beginning, and seeds the thread anew
 * at its end. One that has slept all the while keeps its wait, so that a hang still shows. Seeding
 * misses some short waits, so the hooks then work for a while with a weight of 0 before the stretch
 * counts.
 */
#pragma once

#include "bpf/core/wait.h"
#include "bpf/threads/thread.h"

static __always_inline void rest_begin(struct thread *thread,
				       const struct thread_snapshot *snapshot)
{
	thread->ready = false;
	thread->rest_sleep_id = snapshot->state == TASK_IS_RUNNING ? 0 : snapshot->sleep_id;
	thread->has_rested = true;
}

static __always_inline void take_back_accrual(__u32 slot, __u64 time_ns)
{
	struct lock_state *state = queue_at(slot);

	if (state)
		__sync_fetch_and_add(&state->accrual, -(time_ns << WAITER_BITS));
}

/* The lock has been released, unseen, so no later holder is to blame for the time before. */
static __always_inline void drop_wait(struct work *work, struct wait *wait, __u64 booked_ns)
{
	struct lock_state *queue = queue_at(wait_queue_slot(wait));

	if (wait_close(work, wait, false, booked_ns) && queue)
		queue->since_ns = work->now_ns;
}

/* Passes over the time since a resting thread was last looked at. */
static __always_inline void rest_catch_up(struct work *work, struct thread *thread, bool has_run)
{
	struct wait *wait = &thread->wait;
	__u64 booked_ns = wait->booked_ns, now_ns = work->now_ns;

	thread->off_booked_ns = thread->spin_booked_ns = 0;
	if (has_run) {
		drop_wait(work, wait, booked_ns);
		thread->off.from_ns = thread->release.blame_id = thread->yield.sp = 0;
		thread->refused_lock = thread->acquiring.address = 0;
	} else if (booked_ns && booked_ns < now_ns) {
		take_back_accrual(wait->slot, now_ns - booked_ns);
		take_back_accrual(wait->queue_slot, now_ns - booked_ns);
		wait->booked_ns = now_ns;
	}
}
