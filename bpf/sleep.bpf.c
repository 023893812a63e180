#include "bpf/sleep.h"

GLOBAL int sleep_identify_current(struct work *work, struct thread *thread)
{
	if (work && thread)
		sleep_identify(work, bpf_get_current_task_btf(), thread, true);
	return 0;
}

GLOBAL int sleep_open(struct thread *thread, struct identity *identity)
{
	struct wait *wait;

	if (!thread || !identity)
		return 0;
	wait = &thread->wait;
	wait->earlier_ns =
		thread->slept.lock == identity->lock &&
				thread->off.from_ns - thread->slept.until_ns < POLLING_GAP_NS
			? thread->slept.waited_ns
			: 0;
	identity->flags |= WAIT_ASLEEP;
	wait_open(wait, identity, thread->off.from_ns);
	wait->slept = true;
	thread->off.lock = wait->label;
	thread->off.is_for_one_of_many = identity->word && identity->word != identity->lock;
	return 0;
}

GLOBAL int sleep_end(struct work *work, struct thread *thread)
{
	__u64 wakeup_ns, booked_ns;
	struct holder waiter;
	struct tally *tally;
	struct wait *wait;

	if (!work || !thread)
		return 0;
	wait = &thread->wait;
	if (wait->flags & WAIT_FILE)
		file_poll_note_return(work, thread);
	if (wait->flags & WAIT_KERNEL)
		kernel_sleep_note_early_wake(thread);
	wakeup_ns = work->is_late ? 0 : wait_take_wakeup_delay(wait, work->now_ns);
	booked_ns = wait_close(wait, work->now_ns);
	if (!booked_ns || booked_ns >= work->now_ns)
		return 0;
	waiter = (struct holder){ thread->off_id, thread->off.stacks };
	if (!(wait->flags & WAIT_KERNEL))
		waiter.stacks.kernel = 0;
	wait_tally(work, wait, booked_ns, &waiter, OUTCOME_SLEPT);
	tally = &work->tally;
	tally->wait.wakeup_ns = wakeup_ns;
	thread->slept.lock = wait->released_ns ? 0 : wait->lock;
	thread->slept.until_ns = work->now_ns;
	thread->slept.waited_ns = tally->wait.longest_ns;
	return tally_add(work);
}

/* A task that has written the word has its page mapped. One that is not followed is trusted. */
GLOBAL int sleep_is_interrupted(struct work *work, __u64 pending)
{
	struct window *window = work && pending ? user_window(work) : NULL;

	return window && (bpf_probe_read_user(window, sizeof(__u64), (const void *)pending) ||
			  window->words[0]);
}

GLOBAL int sleep_end_in_question(struct work *work, struct thread *thread, __u64 thread_id)
{
	struct holder waiter = { .thread = thread_id };

	if (!work || !thread || thread->off.from_ns >= work->now_ns)
		return 0;
	waiter.stacks.user = thread->off.stacks.user;
	work->closed = (struct wait){ .begin_ns = thread->off.from_ns,
				      .slot = NO_SLOT,
				      .queue_slot = NO_SLOT,
				      .flags = WAIT_ASLEEP | WAIT_IN_QUESTION };
	wait_tally(work, &work->closed, thread->off.from_ns, &waiter, OUTCOME_SLEPT);
	return tally_add(work);
}

GLOBAL int sleep_is_released(struct thread *sleeper, struct thread *waker);

/* Where the kernel keeps the lock, it shows whether a wake is a release. `waker` may be NULL. */
GLOBAL int sleep_is_released(struct thread *sleeper, struct thread *waker)
{
	if (!sleeper || sleeper->wait.flags & WAIT_POLLED)
		return false;
	if (sleeper->wait.flags & WAIT_SYSV)
		return semaphore_note_wake(bpf_get_current_task_btf(), waker, sleeper);
	return !(sleeper->wait.flags & WAIT_FILE) || file_lock_is_released(sleeper);
}

GLOBAL int sleep_release(struct work *work, struct thread *sleeper, __u64 kernel_stack)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = thread_find(task);
	struct holder holder = { 0 };
	struct blame blame;
	struct wait *wait;

	if (!work || !sleeper)
		return 0;
	wait = &sleeper->wait;
	if (!sleep_is_released(sleeper, thread))
		return 0;
	wait->released_ns = work->now_ns;
	blame = blame_take_since(wait_queue_slot(wait), wait_horizon_ns(wait), WAITER_MASK,
				 work->now_ns);
	if (!blame.ns)
		return 0;
	holder.thread = thread_id(task);
	if (thread)
		holder.stacks.user = stacks_user_for(work, holder.thread - wait->label, blame.ns);
	holder.stacks.kernel = kernel_stack;
	if (wait->flags & WAIT_BY_PLACE)
		place_note_release(holder.stacks.user, wait->label);
	blame_tally(work, wait->label, &holder, HOLD_WAKER, blame);
	return activity_add_hold(work, thread, blame.since_ns, blame.at_ns);
}
