/*
 * Workers may take turns to wait for work, as under an accept mutex. The one whose turn it is then
 * holds the lock, and waits for work in the very function in which the others wait for the lock.
 */
#include "analysis/judge/false_locks.h"

#include "base/each.h"

/* Without lines, two addresses that lie this close, under one name or none, are in one function. */
#define FUNCTION_BYTES 2048
/* With fewer waits, a bare futex's values say nothing. */
#define LEAST_WAITS 8

static bool is_near(const struct frame *a, const struct frame *b)
{
	return a->function == b->function && a->module == b->module &&
	       a->offset - b->offset + FUNCTION_BYTES < 2 * FUNCTION_BYTES;
}

/* Whether the function that waits for the lock is on the other stack too. */
static bool goes_on_to(const struct sleep_place *waiters, const struct stack *other)
{
	const struct stack *stack = waiters->stack;
	bool is_wrapper = waiters->clues.is_named_lock;

	for (uint32_t i = 0; i + 1 < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame_is_standard(frame))
			continue;
		for (uint32_t k = 0; k + 1 < other->depth; k++)
			if (frame->function && frame->line
				    ? frame->function == other->frames[k]->function
				    : is_near(frame, other->frames[k]) &&
					      (frame->function ||
					       stack->frames[i + 1] == other->frames[k + 1]))
				return true;
		if (frame->function && !is_wrapper)
			break;
		is_wrapper = false;
	}
	return false;
}

/* An interpreter's stacks may not show that, but its threads' behaviour does. */
static bool takes_turns(const struct sleep_place *waiters, const struct sleep_place *holder)
{
	bool is_process_lock = !waiters->lock->info.pid;

	return holder->program == waiters->program &&
	       ((holder->seen == SEEN_ACCEPT &&
		 (is_process_lock || places_share_threads(waiters, holder))) ||
		goes_on_to(waiters, holder->stack) ||
		(holder->judgement.takes_work && holder->seen == SEEN_FUTEX &&
		 places_share_threads(waiters, holder)));
}

static bool may_wait_for_work(const struct sleep_place *place)
{
	return place && !place->is_slight &&
	       (place->judgement.takes_work ||
		(place->judgement.standing == STANDING_UNKNOWN && place->seen >= SEEN_FUTEX));
}

static const struct stall *find_stall(const struct sleeps *sleeps, const struct lock *lock)
{
	FOR_EACH (const struct stall, stall, sleeps->profile->stalls)
		if (stall->waiter.waits_for == lock)
			return stall;
	return NULL;
}

/* Returns the place at which the lock's holder mostly waits for what may be work, or NULL. */
static const struct sleep_place *find_turn(const struct sleeps *sleeps,
					   const struct sleep_place *waiters)
{
	const struct stall *stall = find_stall(sleeps, waiters->lock);
	const struct sleep_place *turn = NULL;
	uint64_t all_ns = 0, idle_ns = 0;

	FOR_EACH_POINTER (const struct activity_row, row, waiters->lock->activities) {
		const struct sleep_place *place = sleeps_find(sleeps, row->stack);

		all_ns += row->blame_ns;
		if (may_wait_for_work(place) &&
		    (row->state == HOLDER_SLEEP || row->state == HOLDER_IO) &&
		    takes_turns(waiters, place)) {
			idle_ns += row->blame_ns;
			turn = place;
		}
	}
	if (all_ns || !stall)
		return idle_ns > all_ns / 2 ? turn : NULL;
	FOR_EACH_POINTER (const struct sleep_place, place, sleeps->places)
		if (may_wait_for_work(place) && place->still_ns && takes_turns(waiters, place) &&
		    (!stall->waiter.held_by ||
		     g_hash_table_contains(place->tids, GUINT_TO_POINTER(stall->waiter.held_by))))
			return place;
	return NULL;
}

static bool is_held_until_end(const struct sleeps *sleeps, uint32_t holder_tid)
{
	FOR_EACH_POINTER (const struct sleep_place, place, sleeps->places)
		if (place->judgement.follows && place->has_only_main_threads && place->still_ns &&
		    place->clues.act != ACT_JOIN && place->clues.act != ACT_FUTURE &&
		    place->seen == SEEN_FUTEX &&
		    g_hash_table_contains(place->tids, GUINT_TO_POINTER(holder_tid)))
			return true;
	return false;
}

/*
 * A lock may serve as the signal to end. One thread then waits for it, outside any job, and either
 * that is the main thread or the main thread holds it.
 */
static bool may_be_signal(const struct sleeps *sleeps, const struct sleep_place *place)
{
	const struct stall *stall = find_stall(sleeps, place->lock);

	if (!stall || place->clues.own_depth > 2 || !place->clues.caller)
		return false;
	FOR_EACH_POINTER (const struct wait_row, row, place->lock->waits)
		if (row->thread->tid != stall->waiter.thread->tid)
			return false;
	if (stall->waiter.held_by)
		return place->clues.own_depth <= 1 &&
		       is_held_until_end(sleeps, stall->waiter.held_by);
	return place->has_only_main_threads && !strcmp(place->lock->info.type, "python_lock");
}

static bool is_in_deadlock(const struct sleeps *sleeps, const struct lock *lock)
{
	FOR_EACH_POINTER (const struct deadlock, deadlock, sleeps->profile->deadlocks)
		FOR_EACH (const struct stuck_thread, stuck, deadlock->threads)
			if (stuck->waits_for == lock)
				return true;
	return false;
}

/* A thread in a condition variable's wait has let its mutex go, so it keeps no one from that. */
static bool retakes_mutex(const struct sleep_place *place)
{
	FOR_EACH_POINTER (const struct wait_row, row, place->waits)
		if (row->retaken)
			return true;
	return false;
}

static void judge_lock(const struct sleeps *sleeps, struct sleep_place *place)
{
	const struct sleep_place *turn;

	if (is_in_deadlock(sleeps, place->lock) || retakes_mutex(place))
		return;
	if (may_be_signal(sleeps, place)) {
		place->judgement = (struct judgement){
			STANDING_UNKNOWN,
			.reason =
				"one thread waits for a lock outside any job, perhaps as a signal to end"
		};
		return;
	}
	turn = place->program->has_queued_requests ? NULL : find_turn(sleeps, place);
	/*
	 * A server's holder that polls may be waiting for its own client, as within a transaction.
	 */
	if (turn && turn->seen == SEEN_POLL && place->program->seen_ns[SEEN_SERVING] &&
	    !place->program->is_calm)
		return;
	if (turn && turn->judgement.takes_work)
		place->judgement =
			(struct judgement){ STANDING_IDLE,
					    "the lock's holder waits for work, and so would they",
					    .takes_work = true };
	else if (turn && !place->program->has_pending_requests)
		place->judgement = (struct judgement){
			STANDING_UNKNOWN,
			.reason = "the lock's holder waits for what may be work, and so would they"
		};
}

/*
 * Threads that each wait on one semaphore and post another are a ring of stages. A condition
 * variable's counter has the values of a lock for its first few waits.
 */
static bool is_well_inferred(const struct lock *lock)
{
	uint64_t waits = 0;

	if (!lock->info.inferred || (!strcmp(lock->info.type, "posix_sem") && !lock->info.address))
		return false;
	for (guint i = 0; i < lock->waits->len && waits < LEAST_WAITS; i++)
		waits += ((const struct wait_row *)lock->waits->pdata[i])->stats.contended;
	return waits >= LEAST_WAITS || strcmp(lock->info.type, "futex") != 0;
}

void false_locks_judge(struct sleeps *sleeps)
{
	FOR_EACH_POINTER (struct sleep_place, place, sleeps->places) {
		const struct clues *clues = &place->clues;
		bool is_inferred = place->lock && is_well_inferred(place->lock);

		if (place->task_noun)
			continue;
		if (clues->act == ACT_COLLECT && clues->caller && place->seen >= SEEN_LOCK)
			place->judgement = (struct judgement){ STANDING_BLOCKED,
							       "it waits for the garbage collector",
							       .kind = "pause" };
		/* The signs of a lock weigh more than anything but a library's own word. */
		else if (is_inferred && !place->pool && clues->setting != SETTING_DISPATCH &&
			 !(clues->is_act_of_library && clues->act != ACT_PERMIT))
			place->judgement = (struct judgement){ .standing = STANDING_LOCK };
		if (place->judgement.standing == STANDING_LOCK && place->lock && !place->is_slight)
			judge_lock(sleeps, place);
	}
}
