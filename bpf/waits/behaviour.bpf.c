/*
 * Works out the signs of behaviour.h. Each thread remembers its last few futex waits as *visits*. A
 * waker looks up its own visit to the queue, and leaves what it finds in the word's state, from
 * which the woken thread takes its signs.
 */
#include "bpf/waits/behaviour.h"

GLOBAL __u32 visit_index(struct thread *thread, __u64 queue, __u64 word)
{
	__u64 latest_ns = 0;
	__u32 found = VISITS;

	for (__u32 i = 0; thread && i < VISITS; i++) {
		const struct visit *visit = &thread->visits[i];

		if ((visit->queue == queue || visit->word == word) && visit->ended_ns > latest_ns) {
			latest_ns = visit->ended_ns;
			found = i;
		}
	}
	return found;
}

GLOBAL __u64 visit_latest_wake_ns(struct thread *thread)
{
	__u64 latest_ns = 0;

	for (__u32 i = 0; thread && i < VISITS; i++)
		if (thread->visits[i].was_woken && thread->visits[i].ended_ns > latest_ns)
			latest_ns = thread->visits[i].ended_ns;
	return latest_ns;
}

GLOBAL int behaviour_note_begin(struct thread *thread)
{
	const struct lock_state *queue;
	const struct visit *visit;
	bool is_straight_back;
	struct wait *wait;

	if (!thread)
		return 0;
	wait = &thread->wait;
	wait->signs = SIGN_WATCHED;
	queue = queue_at(wait_queue_slot(wait));
	visit = queue ? visit_in(thread, queue->id, queue->id) : NULL;
	if (!visit || visit->passed_ns)
		return 0;
	is_straight_back = wait->begin_ns - visit->ended_ns < REAL_TURN_NS;
	if (is_straight_back)
		wait->queued_ns = visit->queued_ns;
	if (visit->was_woken && queue->user.busy_since_ns < visit->ended_ns)
		wait->signs |= is_straight_back ? SIGN_IN_VAIN : SIGN_KEPT_TURN;
	return 0;
}

GLOBAL int behaviour_note_wake(struct work *work, struct thread *waker, struct lock_state *word,
			       __u64 queue, int wakes_many)
{
	struct visit *visit = waker && word ? visit_in(waker, queue, word->id) : NULL;
	const struct lock_state *line;

	if (!work || !word)
		return 0;
	word->user.wake = (struct wake){ .is_by_outsider = true };
	if (!visit)
		return 0;
	word->user.wake = (struct wake){
		.turn_ns = visit->was_woken ? visit->ended_ns : 0,
		.is_first = !visit->passed_ns,
		.is_broadcast = wakes_many || work->now_ns - visit->passed_ns < BROADCAST_GAP_NS,
		.is_by_past_waiter = visit->word == word->id,
	};
	/* The stages of a pipeline each wake the next too, but have their turns all at once. */
	line = queue == word->id ? NULL : queue_at(queue_find(queue));
	if (line && line->user.last_turn_ns != (__u32)visit->ended_ns)
		word->user.wake.is_out_of_turn = true;
	visit->passed_ns = work->now_ns;
	return 0;
}

/*
 * A barrier wakes all its threads, and so may a lock. Only at a lock do the others come straight
 * back, while one has a real turn. The same goes for a holder that takes the lock again and again.
 */
static __always_inline bool was_passed_on(const struct wait *wait, const struct lock_state *word)
{
	const struct wake *wake = &word->user.wake;

	if (wait->begin_ns < wake->turn_ns && wake->is_first && !wake->is_broadcast)
		return true;
	return wait->queued_ns < wait->begin_ns && wait->queued_ns < wake->turn_ns &&
	       elapsed_ns(wake->turn_ns, word->released_ns) >= REAL_TURN_NS;
}

static __always_inline __u32 signs_of_wake(const struct wait *wait, const struct lock_state *word)
{
	const struct wake *wake = &word->user.wake;
	__u32 signs = (wake->is_by_past_waiter ? SIGN_BY_PAST_WAITER : 0) |
		      (wake->is_by_outsider ? SIGN_BY_OUTSIDER : 0);

	if (was_passed_on(wait, word))
		signs |= wake->is_out_of_turn ? SIGN_OUT_OF_TURN : SIGN_PASSED_ON;
	return signs;
}

static __always_inline struct visit *oldest_visit(struct thread *thread)
{
	struct visit *oldest = &thread->visits[0];

#pragma clang loop unroll(full)
	for (__u32 i = 1; i < VISITS; i++)
		if (thread->visits[i].ended_ns < oldest->ended_ns)
			oldest = &thread->visits[i];
	return oldest;
}

GLOBAL int behaviour_note_end(struct work *work, struct thread *thread, __u64 stack, int was_woken)
{
	__u64 spot;
	struct lock_state *word, *queue;
	struct visit *visit;
	struct wait *wait;

	if (!work || !thread)
		return 0;
	wait = &thread->wait;
	word = queue_at(wait->slot);
	queue = queue_at(wait_queue_slot(wait));
	if (!word || !queue)
		return 0;
	was_woken = was_woken && word->released_ns >= wait->begin_ns;
	if (was_woken && thread->futex.place.flags & PLACE_UNSURE)
		wait->signs |= signs_of_wake(wait, word);
	if (was_woken)
		queue->user.last_turn_ns = work->now_ns;
	spot = visit_spot(work);
	visit = visit_at(thread, spot);
	if (!visit)
		visit = oldest_visit(thread);
	*visit = (struct visit){ .spot = spot,
				 .stack = stack,
				 .word = word->id,
				 .queue = queue->id,
				 .queued_ns = wait->queued_ns,
				 .ended_ns = work->now_ns,
				 .was_woken = was_woken,
				 .was_short = work->now_ns - wait->begin_ns < OWN_STACKS_NS };
	return 0;
}
