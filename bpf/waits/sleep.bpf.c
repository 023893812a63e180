/*
 * Opens, releases and closes the waits that have TRAIT_SLEEP, for the scheduler's hooks. Their
 * times are those of the period in thread->off. Sleeps for one lock that follow each other closely,
 * with no release, are booked as one acquisition.
 */
#include "bpf/waits/sleep.h"

GLOBAL int sleep_identify_current(struct work *work, struct thread *thread)
{
	if (work && thread)
		sleep_identify(work, bpf_get_current_task_btf(), thread, true);
	return 0;
}

GLOBAL int sleep_open(struct thread *thread, const struct resource *resource)
{
	bool continues;

	if (!thread || !resource)
		return 0;
	continues = thread->slept.lock == resource->lock &&
		    thread->off.from_ns - thread->slept.until_ns < POLLING_GAP_NS;
	thread->cancel_word = resource->cancel_word;
	wait_open(&thread->wait, resource, continues ? thread->slept.waited_ns : 0,
		  thread->off.from_ns);
	thread->wait.has_slept = true;
	thread->wait.site = thread->off_site;
	thread->off.lock = thread->wait.blame_id;
	thread->off.is_for_one_of_many = resource->word && resource->word != resource->lock;
	return 0;
}

GLOBAL int sleep_end(struct work *work, struct thread *thread, __u64 end_ns)
{
	struct wait *wait;
	__u64 booked_ns;

	if (!work || !thread)
		return 0;
	wait = &thread->wait;
	if (wait_kind(wait->flags) == WAIT_KIND_FILE_LOCK)
		file_poll_note_return(thread, end_ns);
	if (wait_has(wait->flags, TRAIT_KERNEL))
		kernel_sleep_note_early_wake(thread);
	booked_ns = wait_close(work, wait, true, end_ns);
	if (!booked_ns || booked_ns >= end_ns)
		return 0;
	work->booking.waiter = (struct holder){ thread->off_id, thread->off.stacks };
	if (!wait_has(wait->flags, TRAIT_KERNEL))
		work->booking.waiter.stacks.kernel = 0;
	if (!wait->released_ns) {
		thread->slept.lock = wait->lock;
		thread->slept.until_ns = end_ns;
		thread->slept.waited_ns = wait_length_ns(work, wait);
		thread->slept.was_interrupted = !wait_has(wait->flags, TRAIT_POLLED) &&
						!wait_has(wait->flags, TRAIT_KERNEL);
	} else if (thread->slept.lock == wait->lock) {
		thread->slept.lock = 0;
	}
	return wait_book(work, wait, OUTCOME_SLEPT);
}

/* A task that has written the word has its page mapped. One that is not followed is trusted. */
GLOBAL int sleep_is_interrupted(struct work *work, __u64 cancel_word)
{
	struct user_buffer *buffer = work && cancel_word ? user_buffer(work) : NULL;

	return buffer && (bpf_probe_read_user(buffer, sizeof(__u64), (const void *)cancel_word) ||
			  buffer->words[0]);
}

GLOBAL int sleep_end_unclassified(struct work *work, struct thread *thread, __u64 thread_id,
				  __u64 end_ns)
{
	if (!work || !thread || thread->off.from_ns >= end_ns)
		return 0;
	wait_pass(work, 0, WAIT_OF(WAIT_KIND_SLEEP) | WAIT_UNCLASSIFIED, thread->off.from_ns,
		  thread->off.from_ns, end_ns);
	work->booking.waiter = (struct holder){ thread_id, { .user = thread->off.stacks.user } };
	return wait_book(work, &work->cut, OUTCOME_SLEPT);
}

GLOBAL int sleep_end_adopted(struct work *work, struct thread *thread, __u64 end_ns)
{
	if (!work || !thread || !config.user_waits || !thread->counted ||
	    thread->off.state != TASK_IS_SLEEPING ||
	    end_ns - thread->off.from_ns > NO_WAIT_AFTER_NS)
		return 0;
	wait_pass(work, 0, WAIT_OF(WAIT_KIND_SLEEP) | WAIT_UNCLASSIFIED, thread->off.from_ns,
		  thread->off.from_ns, end_ns);
	work->cut.site = thread->off_site;
	work->cut.basis = BASIS_TIMED;
	work->booking.waiter =
		(struct holder){ thread->off_id, { .user = thread->off.stacks.user } };
	return wait_book(work, &work->cut, OUTCOME_SLEPT);
}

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
	struct thread *thread = thread_find(bpf_get_current_task_btf());
	struct release release = { .kernel_stack = kernel_stack, .evidence = HOLD_WAKER };
	struct wait *wait;

	if (!work || !sleeper || !sleep_is_released(sleeper, thread))
		return 0;
	wait = &sleeper->wait;
	release.blame = wait_release(&wait->released_ns, wait_queue_slot(wait),
				     wait_horizon_ns(wait), ALL_WAITERS, work->now_ns);
	release.blame_id = wait->blame_id;
	release.is_by_place = !!(wait->flags & WAIT_BY_PLACE);
	holder_charge(work, thread, &release);
	return 0;
}
