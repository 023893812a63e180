/* User locks: a futex wait is a wait, and a wake is a release. */
#include <linux/errno.h>

#include "bpf/waits/behaviour.h"
#include "bpf/waits/futex.h"
#include "bpf/waits/yield.h"
#include "bpf/waits/requeue.h"

GLOBAL int futex_announce(__u64 task, __u64 lock, __u64 sharing_image,
			  const struct futex_call *futex)
{
	struct lock_record *record;
	__u64 mention;

	if (!futex)
		return 0;
	mention = sharing_image ? hash_mix(lock + futex->address, sharing_image) | 1 : lock;
	if (is_seen(mention))
		return 0;
	record = ring_reserve(sizeof(*record));
	if (!record)
		return 0;
	record->header =
		(struct record_header){ RECORD_LOCK, task_pid(task), lock, bpf_ktime_get_ns() };
	record->address = futex->address;
	record->value = futex->value;
	record->hint = sharing_image ? HINT_SHARED : HINT_NONE;
	ring_commit(record, sizeof(*record));
	mark_seen(mention);
	return 0;
}

GLOBAL int futex_join_queue(struct wait *wait)
{
	struct lock_state *word = wait ? blame_state(wait->slot) : NULL;
	__u32 flags = wait ? wait->place.flags : 0;
	struct lock_state *queue;

	if (!wait || !word)
		return 0;
	if (wait->queue_slot == NO_SLOT &&
	    (flags & PLACE_OWN_WORD || (flags & PLACE_UNSURE && !word->user.is_crowded &&
					!wait_is_like_mutex(wait->flags)))) {
		wait->flags |= WAIT_BY_PLACE;
		wait_join_queue(wait, place_queue_id(wait->place.queue),
				place_queue_id(wait->place.queue));
	}
	queue = blame_state(wait->queue_slot);
	word->user.queue = queue ? queue->id : 0;
	word->user.horizon_ns = wait_horizon_ns(wait);
	/* Those that are refiled do not arrive in their order. */
	if (queue)
		word->user.ticket = flags & PLACE_IN_ORDER && !wait->slept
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
static __always_inline bool ends_with_wake(const struct wait *wait)
{
	return !(wait->place.flags & (PLACE_NO_WAKE | PLACE_OWN_WORD)) &&
	       (wait->flags & WAIT_ON_TWO ||
		(wait->futex_value & FUTEX_WAITERS && wait->flags & WAIT_SHARED));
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
	wait->place = place_find(wait->stack);
	wait->is_stack_exact =
		!(visit && visit->was_short) && (wait->place.flags & PLACE_OWN_WORD ||
						 (futex->value != 2 && !(futex->flags & WAIT_PI)));
	if (wait->is_stack_exact) {
		wait->stack = stacks_user(work, WORTH_WAIT);
		wait->is_stack_exact = !work->is_stack_borrowed;
		wait->place = place_ask(wait->stack, futex->flags);
	}
}

GLOBAL int futex_claim_object(struct work *work, struct wait *wait);
GLOBAL int futex_recheck_object(struct work *work, struct wait *wait);

/* Python builds a semaphore from a new lock for each wait, so only its place can stand for it. */
static __always_inline __u64 find_object(struct work *work, const struct wait *wait)
{
	__u64 object = vm_identify(work, wait->address);

	return work->awaited.hint == HINT_PYTHON_MUTEX && wait->place.flags & PLACE_UNSURE &&
			       wait->place.flags & PLACE_OWN_WORD
		       ? 0
		       : object;
}

GLOBAL int futex_claim_object(struct work *work, struct wait *wait)
{
	__u64 object = work && wait ? find_object(work, wait) : 0;

	if (!work || !wait || !object)
		return 0;
	wait_reassign(wait, object, awaited_flags(&work->awaited));
	return futex_join_queue(wait);
}

/* For a wait that has ended. It may have begun before the trace, or the object may have moved. */
GLOBAL int futex_recheck_object(struct work *work, struct wait *wait)
{
	__u64 object = work && wait ? find_object(work, wait) : 0;

	if (!work || !wait || !object || object == wait->lock)
		return 0;
	if (wait->flags & WAIT_FOR_OBJECT)
		return vm_note_move(wait->lock, object);
	wait->lock = object;
	wait->flags |= awaited_flags(&work->awaited);
	return 0;
}

static __always_inline void begin_wait(struct work *work, struct task_struct *task,
				       struct thread *thread, const struct futex_call *futex)
{
	bool continues = thread->acquiring.address == futex->address &&
			 thread->acquiring.sp == arch_user_sp(task) &&
			 thread->acquiring.sleeps == task->nvcsw;
	struct wait *wait = &thread->wait;
	__u64 queued_ns = wait->queued_ns, former_lock = wait->lock;
	struct lock_state *word;

	wait->earlier_ns = continues ? thread->acquiring.waited_ns : 0;
	/* Nothing counts any more, but the search for deadlocks asks whether it has got anywhere.
	 */
	if (work->is_late && continues && wait->flags & WAIT_RECHECKS) {
		wait->slot = wait->queue_slot = NO_SLOT;
		arch_store_release(&wait->booked_ns, work->now_ns);
	}
	if (!thread_counts(work, thread) || work->is_late)
		return;
	find_place(work, thread, futex);
	futex_open(work, task, thread, futex);
	wait->script_mark = work->script_mark;
	if (control.has_vms)
		futex_claim_object(work, wait);
	if (wait->flags & WAIT_RECHECKS && continues && wait->lock == former_lock)
		wait->queued_ns = queued_ns;
	else if (wait->flags & WAIT_RECHECKS)
		wait->earlier_ns = 0;
	if (wait->place.flags & PLACE_AFTER_YIELDS && yield_has_just_ended(thread, work->now_ns))
		place_note_release(thread->yield.stack, place_queue_id(wait->place.queue));
	word = blame_state(wait->slot);
	if (word && word->user.is_watched) {
		behaviour_note_begin(thread);
		word->user.horizon_ns = wait_horizon_ns(wait);
	}
}

static __always_inline void book_release(struct work *work, struct task_struct *task,
					 struct thread *thread, __u64 blame_id, bool is_by_place,
					 struct blame blame)
{
	struct holder holder = { .thread = thread_id(task) };

	holder.stacks.user = stacks_user_for(work, holder.thread - blame_id, blame.ns);
	if (is_by_place)
		place_note_release(holder.stacks.user, blame_id);
	blame_tally(work, blame_id, &holder, HOLD_RELEASE, blame);
	activity_add_hold(work, thread, blame.since_ns, blame.at_ns);
}

/* The slot that the waiters on this word have entered. */
static __always_inline __u32 find_word(struct task_struct *task, __u64 page_key, __u64 address)
{
	__u32 slot = blame_find(futex_id(task, page_key, address)), pair_slot;
	const struct lock_state *state = blame_state(slot);

	if (address == futex_pair(address) || (state && state->accrual & WAITER_MASK))
		return slot;
	pair_slot = blame_find(futex_id(task, page_key, futex_pair(address)));
	state = blame_state(pair_slot);
	return state && state->user.is_paired ? pair_slot : slot;
}

/* Where locks serve in order, those that came before the woken thread wait for another lock. */
static __always_inline __u64 count_rivals(const struct lock_state *word,
					  const struct lock_state *queue)
{
	if (!queue || !word->user.ticket)
		return WAITER_MASK;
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
	struct blame blame = blame_take(slot, work->now_ns);
	__u64 queue = word->user.queue;

	word->released_ns = work->now_ns;
	if (word->user.is_watched)
		behaviour_note_wake(work, thread, word, queue ? queue : word->id, wakes_many);
	if (word->user.is_unclassified && !word->user.is_crowded && thread)
		leave_out_own_wait(&blame, visit_latest_wake_ns(thread));
	if (!queue || !blame.ns)
		return blame;
	slot = blame_find(queue);
	return blame_take_since(slot, word->user.horizon_ns, count_rivals(word, blame_state(slot)),
				work->now_ns);
}

/* The stack can wait until the wake has been made. `thread` is NULL if the task is no target. */
static __always_inline void release(struct work *work, struct task_struct *task,
				    struct thread *thread, const struct futex_call *futex)
{
	__u64 page_key = shared_page_key(task, thread, futex, work->now_ns);
	__u32 slot = find_word(task, page_key, futex->address);
	struct lock_state *word = blame_state(slot), *queue;
	struct blame blame;

	if (thread && thread->acquiring.address == futex->address)
		thread->acquiring.address = 0;
	if (!word)
		return;
	if (thread && futex->flags & WAIT_MOVED) {
		requeue_move(task, thread, slot, futex->flags, work->now_ns);
		return;
	}
	blame = take_blame(work, thread, slot, word, futex->value > 1);
	queue = blame_state(blame.slot);
	if (!blame.ns || !queue)
		return;
	if (page_key && blame.slot == slot)
		futex_announce(address_of(task), futex_id(task, page_key, futex->address),
			       image_of(task), futex);
	/* A long wait names its holder as it ends, which may be before this call returns. */
	if (thread && !blame_is_slow(blame)) {
		thread->release.blame_id = queue->user.blame_id;
		thread->release.is_by_place = word->user.horizon_ns;
		thread->release.blame = blame;
	} else {
		book_release(work, task, thread, queue->user.blame_id, word->user.horizon_ns,
			     blame);
	}
}

GLOBAL int futex_begin_wait(struct work *work, struct thread *thread,
			    const struct futex_call *futex)
{
	if (work && thread && futex)
		begin_wait(work, bpf_get_current_task_btf(), thread, futex);
	return 0;
}

GLOBAL int futex_release(struct work *work, struct thread *thread, const struct futex_call *futex)
{
	if (work && futex)
		release(work, bpf_get_current_task_btf(), thread, futex);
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
	word = blame_state(woken->wait.slot);
	if (!word || word->user.is_watched || word->user.is_unclassified)
		return 0;
	word->released_ns = now_ns;
	blame = blame_take(woken->wait.slot, now_ns);
	if (thread->release.blame_id) {
		thread->release.blame.ns += blame.ns;
		thread->release.blame.at_ns = now_ns;
	} else if (blame.ns) {
		thread->release.blame_id = woken->wait.blame_id;
		thread->release.is_by_place = false;
		thread->release.blame = blame;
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

static __always_inline void end_wait(struct work *work, struct task_struct *task,
				     struct thread *thread, long result)
{
	struct wait *wait = &thread->wait;
	enum outcome outcome = result >= 0	   ? OUTCOME_SLEPT
			       : result == -EAGAIN ? OUTCOME_RETRY
						   : OUTCOME_FAILED;
	__u64 wakeup_ns =
		result >= 0 && !work->is_late ? wait_take_wakeup_delay(wait, work->now_ns) : 0;
	struct holder waiter = { .stacks.user = wait->stack };
	__u64 booked_ns = wait_close(wait, work->now_ns);
	struct tally *tally;
	bool is_recheck;

	if (work->is_late && result == -ETIMEDOUT && wait->flags & WAIT_RECHECKS)
		note_acquiring(task, thread);
	if (!booked_ns || (work->is_late && booked_ns >= work->now_ns))
		return;
	if (wait->flags & WAIT_VECTOR && result >= 0)
		wait->lock = waking_word(task, thread, result, work->now_ns);
	if (control.has_vms)
		futex_recheck_object(work, wait);
	is_recheck = result == -ETIMEDOUT && wait->flags & WAIT_RECHECKS;
	if (is_recheck)
		outcome = OUTCOME_SLEPT;
	/* A process that exits kills its other threads, which have not given up. */
	if (outcome == OUTCOME_FAILED && task->pending.signal.sig[0] & SIGKILL_BIT)
		outcome = OUTCOME_OPEN;
	waiter.thread = thread_id(task);
	work->script_mark = wait->script_mark;
	if (!wait->is_stack_exact)
		waiter.stacks.user = stacks_user_for(work, waiter.thread + wait->lock,
						     elapsed_ns(wait->begin_ns, work->now_ns));
	if (waiter.stacks.user != wait->stack || !wait->place.flags)
		wait->place = place_ask(waiter.stacks.user, wait->flags);
	/* A plain mutex's waits would only crowd out the thread's other visits. */
	if (wait->stack || wait->place.flags > PLACE_KNOWN)
		behaviour_note_end(work, thread, waiter.stacks.user, result >= 0);
	if (wait->place.flags != PLACE_KNOWN)
		wait->flags |= futex_word_flags(wait);
	if (wait->place.flags & PLACE_OWN_WORD)
		requeue_note_signal(thread);
	if (wait->slept)
		wait_label_stretches(thread, waiter.stacks);
	wait_tally(work, wait, booked_ns, &waiter, outcome);
	tally = &work->tally;
	tally->wait.wakeup_ns = wakeup_ns;
	/* A signal does not end an acquisition, but a timeout does. */
	if (is_recheck || (ends_with_wake(wait) && result != -ETIMEDOUT)) {
		note_acquiring(task, thread);
		thread->acquiring.waited_ns = tally->wait.longest_ns;
	} else {
		thread->acquiring.address = 0;
	}
	tally_add(work);
}

GLOBAL int futex_adopt_requeued(struct work *work, struct thread *thread)
{
	if (work && thread)
		requeue_adopt(work, bpf_get_current_task_btf(), &thread->wait);
	return 0;
}

GLOBAL int futex_end_release(struct work *work, struct thread *thread)
{
	if (!work || !thread)
		return 0;
	book_release(work, bpf_get_current_task_btf(), thread, thread->release.blame_id,
		     thread->release.is_by_place, thread->release.blame);
	thread->release.blame_id = 0;
	return 0;
}

GLOBAL int futex_end_wait(struct work *work, struct thread *thread, long result)
{
	if (work && thread)
		end_wait(work, bpf_get_current_task_btf(), thread, result);
	return 0;
}

/* Both hooks at its call's exit were skipped. The scheduler's has seen when its sleep ended. */
GLOBAL int futex_end_missed_wait(struct work *work, struct thread *thread)
{
	struct holder waiter = { 0 };
	__u64 now_ns, booked_ns;
	struct wait *wait;

	if (!work || !thread)
		return 0;
	wait = &thread->wait;
	if (wait_kind(wait->flags) != WAIT_KIND_FUTEX || !wait->resumed_ns) {
		work->head.lost.events += wait_close(wait, wait->begin_ns) != 0;
		return 0;
	}
	now_ns = work->now_ns;
	work->now_ns = wait->resumed_ns;
	booked_ns = wait_close(wait, work->now_ns);
	if (booked_ns) {
		waiter.thread = thread_id(bpf_get_current_task_btf());
		waiter.stacks.user = wait_trusted_stack(wait, work->now_ns);
		work->head.lost.stacks += !waiter.stacks.user;
		wait_tally(work, wait, booked_ns, &waiter, OUTCOME_SLEPT);
		tally_add(work);
	}
	work->now_ns = now_ns;
	return 0;
}
