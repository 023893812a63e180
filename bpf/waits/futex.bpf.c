/*
 * User locks: a futex wait is a wait, and a wake is a release.
 *
 * A wait is opened at its call's entry, in its word's queue. If its place or its runtime says that
 * several words are one lock, it joins that lock's queue too. A wake takes the blame at its own
 * entry, before the waiter can run, and mostly books it at its exit, so that taking the holder's
 * stack does not delay the wake. The wait is closed and booked at its call's exit.
 */
#include "bpf/waits/behaviour.h"
#include "bpf/waits/futex.h"
#include "bpf/waits/requeue.h"
#include "bpf/waits/yield.h"

GLOBAL int futex_announce(__u64 task, __u64 lock, __u64 sharing_image,
			  const struct futex_call *futex)
{
	struct lock_record *record;
	__u64 mention;

	if (!futex)
		return 0;
	mention = sharing_image ? hash_mix(lock + futex->address, sharing_image) | 1 : lock;
	record = announce_begin(mention, RECORD_LOCK, lock, sizeof(*record));
	if (!record)
		return 0;
	record->header.pid = task_pid(task);
	record->address = futex->address;
	record->value = futex->value;
	record->hint = sharing_image ? HINT_SHARED : HINT_NONE;
	announce_end(mention, record, sizeof(*record));
	return 0;
}

GLOBAL int futex_join_queue(struct thread *thread)
{
	struct lock_state *word = thread ? queue_at(thread->wait.slot) : NULL, *queue;
	struct wait *wait;
	__u32 flags;

	if (!thread || !word)
		return 0;
	wait = &thread->wait;
	flags = thread->futex.place.flags;
	if (wait->queue_slot == NO_SLOT &&
	    (flags & PLACE_OWN_WORD || (flags & PLACE_UNSURE && !word->user.is_crowded &&
					!wait_is_like_mutex(wait->flags)))) {
		wait->flags |= WAIT_BY_PLACE;
		wait_join_queue(wait, place_queue_id(thread->futex.place.queue));
	}
	queue = queue_at(wait->queue_slot);
	word->user.queue = queue ? queue->id : 0;
	word->user.horizon_ns = wait_horizon_ns(wait);
	/* A wait that a scan has moved here does not arrive in its order, and gets no ticket. */
	if (queue)
		word->user.ticket = flags & PLACE_IN_ORDER && !wait->has_slept
					    ? __sync_fetch_and_add(&queue->user.arrivals, 1) + 1
					    : 0;
	word->user.is_paired |= !!(flags & PLACE_PAIRED);
	word->user.is_unclassified = !flags && !(wait->flags & (WAIT_ON_TWO | WAIT_PI));
	word->user.is_watched = !!(flags & (PLACE_UNSURE | PLACE_OWN_WORD));
	return 0;
}

/*
 * Whether a thread that gets the lock after this wait is sure to release it with a wake. Until that
 * wake, more waits from the same place, with no other sleep between, are the same acquisition.
 * Robust mutexes are never private.
 */
static __always_inline bool ends_with_wake(const struct thread *thread)
{
	return !(thread->futex.place.flags & (PLACE_NO_WAKE | PLACE_OWN_WORD)) &&
	       (thread->wait.flags & WAIT_ON_TWO ||
		(thread->futex.value & FUTEX_WAITERS && thread->wait.flags & WAIT_SHARED));
}

/*
 * The place decides which queue a wait joins, so its stack is needed first, and is kept for its
 * end. Two kinds of wait make do with the last stack at that depth, if any: one that looks like a
 * plain mutex's, and one whose forerunner was too short to be worth a stack of its own.
 */
static __always_inline void find_place(struct work *work, struct thread *thread,
				       const struct futex_call *futex)
{
	const struct visit *visit = visit_at(thread, visit_spot(work));
	struct wait *wait = &thread->wait;

	wait->stack = visit ? visit->stack : 0;
	thread->futex.place = place_find(wait->stack);
	wait->is_stack_exact =
		!(visit && visit->was_short) && (thread->futex.place.flags & PLACE_OWN_WORD ||
						 (futex->value != 2 && !(futex->flags & WAIT_PI)));
	if (wait->is_stack_exact) {
		wait->stack = stacks_user(work, WORTH_WAIT);
		wait->is_stack_exact = !work->is_stack_borrowed;
		thread->futex.place = place_ask(wait->stack, futex->flags);
	}
}

/* Where an object may have been made for this one wait, only the place can stand for the lock. */
static __always_inline __u64 find_object(struct work *work, const struct thread *thread)
{
	const __u32 unknown_lock = PLACE_UNSURE | PLACE_OWN_WORD;
	__u64 object = vm_identify(work, thread->wait.address);

	if (work->awaited.may_be_fleeting &&
	    (thread->futex.place.flags & unknown_lock) == unknown_lock)
		return 0;
	return object;
}

GLOBAL int futex_claim_object(struct work *work, struct thread *thread)
{
	__u64 object = work && thread ? find_object(work, thread) : 0;

	if (!work || !thread || !object)
		return 0;
	wait_reassign(&thread->wait, object, awaited_flags(&work->awaited));
	return futex_join_queue(thread);
}

/*
 * Looks again for the object of a wait that has ended. The wait may have begun before the trace, or
 * a collector may have moved the object.
 */
GLOBAL int futex_recheck_object(struct work *work, struct thread *thread)
{
	__u64 object = work && thread ? find_object(work, thread) : 0;

	if (!work || !thread || !object || object == thread->wait.lock)
		return 0;
	if (thread->wait.flags & WAIT_FOR_OBJECT)
		return vm_note_move(thread->wait.lock, object);
	thread->wait.lock = object;
	thread->wait.flags |= awaited_flags(&work->awaited);
	return 0;
}

/* Opens the last wait again, outside any queue. */
static __always_inline void reopen(struct work *work, struct wait *wait, __u64 earlier_ns)
{
	__u64 queued_ns = wait->queued_ns, blame_id = wait->blame_id;

	work->resource = (struct resource){ .lock = wait->lock,
					    .address = wait->address,
					    .flags = wait->flags,
					    .is_unqueued = true };
	wait_open(wait, &work->resource, earlier_ns, work->now_ns);
	wait->queued_ns = queued_ns;
	wait->blame_id = blame_id;
}

GLOBAL int futex_begin_wait(struct work *work, struct thread *thread,
			    const struct futex_call *futex)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 queued_ns, former_lock;
	struct lock_state *word;
	struct wait *wait;
	bool continues;

	if (!work || !thread || !futex)
		return 0;
	wait = &thread->wait;
	queued_ns = wait->queued_ns;
	former_lock = wait->lock;
	continues = thread->acquiring.address == futex->address &&
		    thread->acquiring.sp == arch_user_sp(task) &&
		    thread->acquiring.sleeps == task->nvcsw;
	/* After the trace nothing counts, but the search for deadlocks asks who still waits. */
	if (work->is_late && continues && wait->flags & WAIT_RECHECKS)
		reopen(work, wait, 0);
	if (!thread_counts(work, thread) || work->is_late)
		return 0;
	find_place(work, thread, futex);
	futex_open(work, task, thread, futex, continues ? thread->acquiring.waited_ns : 0,
		   work->now_ns);
	thread->futex.script_mark = work->script_mark;
	if (control.has_vms)
		futex_claim_object(work, thread);
	if (wait->flags & WAIT_RECHECKS && continues && wait->lock == former_lock)
		wait->queued_ns = queued_ns;
	else if (wait->flags & WAIT_RECHECKS)
		wait->earlier_ns = 0;
	if (thread->futex.place.flags & PLACE_AFTER_YIELDS &&
	    yield_has_just_ended(thread, work->now_ns))
		place_note_release(thread->yield.stack, place_queue_id(thread->futex.place.queue));
	word = queue_at(wait->slot);
	if (word && word->user.is_watched) {
		behaviour_note_begin(thread);
		word->user.horizon_ns = wait_horizon_ns(wait);
	}
	return 0;
}

/* Returns the slot that the waiters on this word have entered, or NO_SLOT. */
static __always_inline __u32 find_word(struct task_struct *task, __u64 page_key, __u64 address)
{
	__u32 slot = queue_find(futex_id(task, page_key, address)), pair_slot;
	const struct lock_state *state = queue_at(slot);

	if (address == futex_pair(address) || (state && state->accrual & WAITER_MASK))
		return slot;
	pair_slot = queue_find(futex_id(task, page_key, futex_pair(address)));
	state = queue_at(pair_slot);
	return state && state->user.is_paired ? pair_slot : slot;
}

/* Where locks serve in order, those that came before the woken thread wait for another lock. */
static __always_inline __u64 count_rivals(const struct lock_state *word,
					  const struct lock_state *queue)
{
	if (!queue || !word->user.ticket)
		return ALL_WAITERS;
	return (__u32)(queue->user.arrivals - word->user.ticket) + 1;
}

/* Until the place is known, the waker may have stood in the same queue, on a word of its own. */
static __always_inline void leave_out_own_wait(struct blame *blame, __u64 woken_ns)
{
	if (woken_ns <= blame->since_ns)
		return;
	blame->since_ns = woken_ns;
	if (blame->ns > elapsed_ns(woken_ns, blame->at_ns))
		blame->ns = elapsed_ns(woken_ns, blame->at_ns);
}

/* Takes the blame for the waiting in the word's queue. */
static __always_inline struct blame take_blame(struct work *work, struct thread *thread, __u32 slot,
					       struct lock_state *word, bool wakes_many)
{
	struct blame blame = wait_release(&word->released_ns, slot, 0, ALL_WAITERS, work->now_ns);
	__u64 queue = word->user.queue;

	if (word->user.is_watched)
		behaviour_note_wake(work, thread, word, queue ? queue : word->id, wakes_many);
	if (word->user.is_unclassified && !word->user.is_crowded && thread)
		leave_out_own_wait(&blame, visit_latest_wake_ns(thread));
	if (!queue || !blame.ns)
		return blame;
	slot = queue_find(queue);
	return wait_release(&word->released_ns, slot, word->user.horizon_ns,
			    count_rivals(word, queue_at(slot)), work->now_ns);
}

GLOBAL int futex_end_release(struct work *work, struct thread *thread)
{
	if (!work || !thread)
		return 0;
	holder_charge(work, thread, &thread->release);
	thread->release.blame_id = 0;
	return 0;
}

GLOBAL int futex_release(struct work *work, struct thread *thread, const struct futex_call *futex)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct release release = { .evidence = HOLD_RELEASE };
	struct lock_state *word, *queue;
	__u64 page_key;
	__u32 slot;

	if (!work || !futex)
		return 0;
	page_key = shared_page_key(task, thread, futex, work->now_ns);
	slot = find_word(task, page_key, futex->address);
	word = queue_at(slot);
	if (thread && thread->acquiring.address == futex->address)
		thread->acquiring.address = 0;
	if (!word)
		return 0;
	if (thread && futex->flags & WAIT_MOVED)
		return requeue_move(task, thread, slot, futex->flags, work->now_ns);
	release.blame = take_blame(work, thread, slot, word, futex->value > 1);
	queue = queue_at(release.blame.slot);
	if (!release.blame.ns || !queue)
		return 0;
	if (page_key && release.blame.slot == slot)
		futex_announce(address_of(task), futex_id(task, page_key, futex->address),
			       image_of(task), futex);
	release.blame_id = queue->user.blame_id;
	release.is_by_place = word->user.horizon_ns != 0;
	/*
	 * The holder's stack can wait until the wake has been made. But a long wait names its
	 * holder as it ends, which may be before this call returns.
	 */
	if (thread && !blame_is_slow(release.blame))
		thread->release = release;
	else
		holder_charge(work, thread, &release);
	return 0;
}

GLOBAL int futex_note_unseen_wake(struct thread *woken)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = thread_find(task);
	__u64 now_ns = bpf_ktime_get_ns();
	struct lock_state *word;
	struct futex_call futex;
	struct blame blame;

	if (!woken || !thread || woken->wait.queue_slot != NO_SLOT || now_ns > control.end_ns ||
	    (thread->release.blame_id && thread->release.blame_id != woken->wait.blame_id) ||
	    futex_decode(task, &futex) != ACTION_RELEASE || futex.address != woken->wait.address ||
	    futex.flags & WAIT_MOVED)
		return 0;
	word = queue_at(woken->wait.slot);
	if (!word || word->user.is_watched || word->user.is_unclassified)
		return 0;
	blame = wait_release(&word->released_ns, woken->wait.slot, 0, ALL_WAITERS, now_ns);
	if (thread->release.blame_id) {
		thread->release.blame.ns += blame.ns;
		thread->release.blame.at_ns = now_ns;
	} else if (blame.ns) {
		thread->release =
			(struct release){ blame, woken->wait.blame_id, 0, HOLD_RELEASE, false };
	}
	return 0;
}

/* futex_waitv returns which word woke it, and that is the one that it waited for. */
static __always_inline __u64 waking_word(struct task_struct *task, struct thread *thread,
					 __u32 index, __u64 now_ns)
{
	struct futex_call futex = { .address = thread->wait.address };
	struct call call;

	arch_read_call(task, &call);
	read_vector(&call, index, &futex);
	return futex_identify(task, thread, &futex, false, now_ns).lock;
}

static __always_inline void note_acquiring(struct task_struct *task, struct thread *thread)
{
	thread->acquiring.address = thread->wait.address;
	thread->acquiring.sp = arch_user_sp(task);
	thread->acquiring.sleeps = task->nvcsw;
}

static __always_inline enum outcome outcome_of(struct task_struct *task, long result)
{
	if (result >= 0)
		return OUTCOME_SLEPT;
	if (result == -EAGAIN)
		return OUTCOME_RETRY;
	/* A process that exits kills its other threads, which have not given up. */
	return task->pending.signal.sig[0] & SIGKILL_BIT ? OUTCOME_OPEN : OUTCOME_FAILED;
}

/* Finds the stack of a wait that has just been closed, and notes what the wait has shown. */
static __always_inline void describe_waiter(struct work *work, struct task_struct *task,
					    struct thread *thread, bool was_woken)
{
	struct holder *waiter = &work->booking.waiter;
	struct wait *wait = &thread->wait;

	waiter->thread = thread_id(task);
	work->script_mark = thread->futex.script_mark;
	waiter->stacks.user = wait->is_stack_exact
				      ? wait->stack
				      : stacks_user_for(work, waiter->thread + wait->lock,
							elapsed_ns(wait->begin_ns, work->now_ns));
	if (waiter->stacks.user != wait->stack || !thread->futex.place.flags)
		thread->futex.place = place_ask(waiter->stacks.user, wait->flags);
	/* A plain mutex's waits would only crowd out the thread's other visits. */
	if (wait->stack || thread->futex.place.flags > PLACE_KNOWN)
		behaviour_note_end(work, thread, waiter->stacks.user, was_woken);
	if (thread->futex.place.flags != PLACE_KNOWN)
		wait->flags |= futex_word_flags(wait);
	if (thread->futex.place.flags & PLACE_OWN_WORD)
		requeue_note_signal(thread);
	if (wait->has_slept)
		stacks_give_to_periods(thread, waiter->stacks);
}

GLOBAL int futex_end_wait(struct work *work, struct thread *thread, long result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct wait *wait;
	__u64 booked_ns;
	bool is_recheck;

	if (!work || !thread)
		return 0;
	wait = &thread->wait;
	booked_ns = wait_close(work, wait, result >= 0, work->now_ns);
	if (work->is_late && result == -ETIMEDOUT && wait->flags & WAIT_RECHECKS)
		note_acquiring(task, thread);
	if (!booked_ns || (work->is_late && booked_ns >= work->now_ns))
		return 0;
	if (wait->flags & WAIT_VECTOR && result >= 0)
		wait->lock = waking_word(task, thread, result, work->now_ns);
	if (control.has_vms)
		futex_recheck_object(work, thread);
	is_recheck = result == -ETIMEDOUT && wait->flags & WAIT_RECHECKS;
	if (is_recheck)
		wait_note_recheck(wait, work->now_ns);
	describe_waiter(work, task, thread, result >= 0);
	/* A signal does not end an acquisition, but a timeout does. */
	if (is_recheck || (ends_with_wake(thread) && result != -ETIMEDOUT)) {
		note_acquiring(task, thread);
		thread->acquiring.waited_ns = wait_length_ns(work, wait);
	} else {
		thread->acquiring.address = 0;
	}
	wait_book(work, wait, is_recheck ? OUTCOME_SLEPT : outcome_of(task, result));
	/* This comes last: once it is set, a preemption of this hook opens the wait again. */
	if (result >= 0 || result == -EAGAIN)
		thread->futex.waited_ns = wait_length_ns(work, wait);
	return 0;
}

GLOBAL int futex_wait_on_return(struct work *work, struct thread *thread)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct futex_call futex;

	if (!work || !thread || wait_kind(thread->wait.flags) != WAIT_KIND_FUTEX ||
	    !futex_is_returning(task, &futex))
		return 0;
	thread->off.stacks.user = stacks_user(work, WORTH_WAIT);
	thread->off_id = thread_id(task);
	reopen(work, &thread->wait, thread->futex.waited_ns);
	thread->wait.site = site_of(task, false);
	thread->wait.is_returning = true;
	return 0;
}

GLOBAL int futex_end_return(struct work *work, struct thread *thread, __u64 time_ns)
{
	if (!work || !thread || !wait_close(work, &thread->wait, false, time_ns))
		return 0;
	work->booking.waiter =
		(struct holder){ thread->off_id, { .user = thread->off.stacks.user } };
	work->booking.wakeup_ns = elapsed_ns(work->booking.from_ns, time_ns);
	thread->futex.waited_ns = thread->acquiring.waited_ns = wait_length_ns(work, &thread->wait);
	return wait_book(work, &thread->wait, OUTCOME_SPUN);
}

GLOBAL int futex_adopt_requeued(struct work *work, struct thread *thread)
{
	if (work && thread)
		requeue_adopt(work, bpf_get_current_task_btf(), &thread->wait);
	return 0;
}

/* Both hooks at its call's exit were skipped. The scheduler's has seen when its sleep ended. */
GLOBAL int futex_end_missed_wait(struct work *work, struct thread *thread)
{
	struct holder *waiter;
	struct wait *wait;

	if (!work || !thread)
		return 0;
	wait = &thread->wait;
	waiter = &work->booking.waiter;
	if (wait_kind(wait->flags) != WAIT_KIND_FUTEX || !thread->futex.resumed_ns) {
		wait_abandon(work, wait);
	} else if (wait_close(work, wait, false, thread->futex.resumed_ns)) {
		waiter->thread = thread_id(bpf_get_current_task_btf());
		waiter->stacks.user = stacks_trusted(wait, thread->futex.resumed_ns);
		work->head.lost.stacks += !waiter->stacks.user;
		wait_book(work, wait, OUTCOME_SLEPT);
	}
	return 0;
}
