#include "bpf/waits/sleep.h"

GLOBAL int sleep_identify_current(struct work *work, struct thread *thread)
{
	if (work && thread)
		sleep_identify(work, bpf_get_current_task_btf(), thread, true);
	return 0;
}

GLOBAL int sleep_open(struct thread *thread, struct resource *resource)
{
	struct wait *wait;

	if (!thread || !resource)
		return 0;
	wait = &thread->wait;
	wait->earlier_ns =
		thread->slept.lock == resource->lock &&
				thread->off.from_ns - thread->slept.until_ns < POLLING_GAP_NS
			? thread->slept.waited_ns
			: 0;
	wait_open(wait, resource, thread->off.from_ns);
	wait->slept = true;
	thread->off.lock = wait->blame_id;
	thread->off.is_for_one_of_many = resource->word && resource->word != resource->lock;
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
	if (wait_kind(wait->flags) == WAIT_KIND_FILE_LOCK)
		file_poll_note_return(work, thread);
	if (wait_has(wait->flags, TRAIT_KERNEL))
		kernel_sleep_note_early_wake(thread);
	wakeup_ns = work->is_late ? 0 : wait_take_wakeup_delay(wait, work->now_ns);
	booked_ns = wait_close(wait, work->now_ns);
	if (!booked_ns || booked_ns >= work->now_ns)
		return 0;
	waiter = (struct holder){ thread->off_id, thread->off.stacks };
	if (!wait_has(wait->flags, TRAIT_KERNEL))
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
	struct user_buffer *buffer = work && pending ? user_buffer(work) : NULL;

	return buffer && (bpf_probe_read_user(buffer, sizeof(__u64), (const void *)pending) ||
			  buffer->words[0]);
}

GLOBAL int sleep_end_unclassified(struct work *work, struct thread *thread, __u64 thread_id)
{
	struct holder waiter = { .thread = thread_id };

	if (!work || !thread || thread->off.from_ns >= work->now_ns)
		return 0;
	waiter.stacks.user = thread->off.stacks.user;
	work->closed = (struct wait){ .begin_ns = thread->off.from_ns,
				      .slot = NO_SLOT,
				      .queue_slot = NO_SLOT,
				      .flags = WAIT_OF(WAIT_KIND_SLEEP) | WAIT_UNCLASSIFIED };
	wait_tally(work, &work->closed, thread->off.from_ns, &waiter, OUTCOME_SLEPT);
	return tally_add(work);
}

GLOBAL int sleep_is_released(struct thread *sleeper, struct thread *waker);

/* Where the kernel keeps the lock, it shows whether a wake is a release. `waker` may be NULL. */
GLOBAL int sleep_is_released(struct thread *sleeper, struct thread *waker)
{
	if (!sleeper || wait_has(sleeper->wait.flags, TRAIT_POLLED))
		return false;
	if (wait_kind(sleeper->wait.flags) == WAIT_KIND_SEMAPHORE)
		return semaphore_note_wake(bpf_get_current_task_btf(), waker, sleeper);
	return wait_kind(sleeper->wait.flags) != WAIT_KIND_FILE_LOCK ||
	       file_lock_is_released(sleeper);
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
		holder.stacks.user =
			stacks_user_for(work, holder.thread - wait->blame_id, blame.ns);
	holder.stacks.kernel = kernel_stack;
	if (wait->flags & WAIT_BY_PLACE)
		place_note_release(holder.stacks.user, wait->blame_id);
	blame_tally(work, wait->blame_id, &holder, HOLD_WAKER, blame);
	return activity_add_hold(work, thread, blame.since_ns, blame.at_ns);
}
