/*
 * A task's runtime says exactly what it waits for, but nothing shows who ends the wait. So the
 * evidence is in its *kin*, the tasks that began in the same function. A worker's kin leave its
 * stack only in the loop that takes jobs, while a pool's users also leave the function in which
 * they wait, or end.
 */
#include "analysis/judge/task_rules.h"

#include <math.h>

#include "analysis/judge/judgement.h"
#include "base/each.h"
#include "base/patterns.h"

/* With fewer waits seen to end than this, how they end may be chance. */
#define LEAST_LEFT 4
/*
 * A channel is a pool of tokens if its capacity is within this share of the number of kin at work.
 */
#define CAPACITY_SLACK 0.2
/* Go starts a goroutine that has arguments in one of these. */
#define STARTERS "*.gowrap* *·dwrap*"
#define CLOSURES "*.func* *lambda$*"

struct kin {
	double at_work;
	double holding; /* those of them that are within the innermost function shared with any */
	uint32_t inner_depth;
	bool leave_it; /* others are outside that function, so it is no loop that they never leave
			*/
};

/* Returns the depth without the runtime's frames at the root. */
static uint32_t depth_of_own(const struct stack *stack)
{
	uint32_t depth = stack->depth;

	while (depth && frame_is_standard(stack->frames[depth - 1]))
		depth--;
	return depth;
}

static bool waits_for_result(const struct sleep_place *place)
{
	return place->task == TASK_FUTURE || place->clues.act == ACT_FUTURE;
}

static bool is_at_work(const struct sleep_place *place)
{
	return place->task <= TASK_LOCK || place->task == TASK_SLEEP || place->seen == SEEN_REPLY ||
	       place->seen == SEEN_FULL || waits_for_result(place);
}

uint32_t task_rules_shared_depth(const struct sleep_place *place, const struct sleep_place *other)
{
	const struct stack *a = place->stack, *b = other->stack;
	uint32_t a_depth, b_depth, shared = 0;

	if (other == place || other->program != place->program || !other->task_noun ||
	    other->is_slight || !is_at_work(other))
		return 0;
	a_depth = depth_of_own(a);
	b_depth = depth_of_own(b);
	while (shared < MIN(a_depth, b_depth) && a->frames[a_depth - shared - 1]->function ==
							 b->frames[b_depth - shared - 1]->function)
		shared++;
	/* The library that both call, as for a sleep and a wait, is no function of theirs. */
	while (shared && frame_is_standard(b->frames[b_depth - shared]))
		shared--;
	return shared ? shared + b->depth - b_depth : 0;
}

static struct kin find_kin(const struct sleeps *sleeps, const struct sleep_place *place)
{
	struct kin kin = { 0 };
	uint32_t outer_depth = UINT32_MAX;

	FOR_EACH_POINTER (const struct sleep_place, other, sleeps->places) {
		uint32_t depth;

		if (other->is_slight)
			break;
		depth = task_rules_shared_depth(place, other);
		if (!depth)
			continue;
		kin.at_work += place_threads(sleeps, other);
		if (depth > kin.inner_depth)
			kin.holding = 0;
		kin.inner_depth = MAX(kin.inner_depth, depth);
		kin.holding += depth == kin.inner_depth ? place_threads(sleeps, other) : 0;
		outer_depth = MIN(outer_depth, depth);
	}
	kin.leave_it = outer_depth < kin.inner_depth;
	return kin;
}

static bool is_short_lived(const struct sleep_place *place)
{
	return place->wakes >= LEAST_LEFT && place->finished > place->wakes / 2;
}

static bool is_in_job(const struct sleep_place *place)
{
	return place->clues.setting == SETTING_JOB;
}

/* Returns how many of the program's functions are on the stack, with `patterns` left out at the
 * root. */
static uint32_t count_own(const struct sleep_place *place, const char *patterns)
{
	uint32_t depth = depth_of_own(place->stack);

	return place->clues.own_depth -
	       (place->clues.own_depth > 1 &&
		patterns_match(patterns, place->stack->frames[depth - 1]->function));
}

static bool is_crowd(const struct sleeps *sleeps, const struct sleep_place *place)
{
	return place_threads(sleeps, place) > CROWD;
}

static bool is_prompt(const struct sleep_place *place)
{
	return place->wakes && place->longest_ns < PROMPT_REPLY_NS;
}

static struct judgement unless_calm(const struct sleep_place *place, const char *doubt)
{
	return place->program->is_calm ? for_work("it is in a server that has no request waiting")
				       : unknown(doubt);
}

static struct judgement judge_put(const struct sleeps *sleeps, const struct sleep_place *place)
{
	if (place->program->is_calm && !is_in_job(place))
		return is_crowd(sleeps, place)
			       ? unknown("they wait to put something, but no request waits: they may "
					 "work ahead, or have leaked")
			       : idle("it is in a server that has no request waiting");
	if (is_crowd(sleeps, place) || is_in_job(place) || place->capacity)
		return blocked("queue", "it waits to put something on a queue or a channel");
	return unknown("it waits to put something, but may only make it on demand");
}

static struct judgement judge_permit(const struct sleeps *sleeps, const struct sleep_place *place)
{
	struct kin kin = find_kin(sleeps, place);

	if (is_in_job(place) || (is_crowd(sleeps, place) &&
				 (place->capacity || kin.leave_it || is_short_lived(place) ||
				  (!place->clues.is_in_worker && count_own(place, STARTERS) > 1))))
		return pool("pool", "they wait for a semaphore");
	if (place->clues.is_in_worker && !place->capacity)
		return for_work("it is called straight from a worker's loop");
	return unless_calm(place, "its semaphore may limit work, or may announce it");
}

static struct judgement judge_sleep(const struct sleeps *sleeps, const struct sleep_place *place)
{
	if (is_crowd(sleeps, place) &&
	    (place->clues.is_named_lock || place->clues.act == ACT_BORROW))
		return pool(place->clues.is_named_lock ? "polled_lock" : "pool",
			    "they sleep in a function that takes a lock, or borrows from a pool");
	if (is_in_job(place) && place->longest_ns >= LONG_NAP_NS &&
	    place->program->has_pending_requests)
		return unknown("a request sleeps for long, which may be to try again or by design");
	if (is_crowd(sleeps, place) && count_own(place, STARTERS " " CLOSURES) > 1 &&
	    !place->program->is_calm && !place->finished && !find_kin(sleeps, place).at_work)
		return unknown("several only ever sleep here, which may be to try again");
	return idle("it sleeps until a timer");
}

static struct judgement judge_descriptor(const struct sleep_place *place)
{
	switch (place->seen) {
	case SEEN_ACCEPT:
		return for_work("it waits for a connection");
	case SEEN_CLIENT:
		return idle("it waits for its client to ask");
	case SEEN_FULL:
		return blocked("pipe", "it writes to a pipe or a socket that is full");
	case SEEN_REPLY:
		if (is_in_job(place) ? place->program->has_pending_requests
				     : is_prompt(place) && !place->program->is_calm)
			return blocked("reply", "it has sent a request, and waits for its reply");
		return unless_calm(place,
				   "its request has long had no reply, but may be a poll for work");
	case SEEN_INPUT:
		if (is_in_job(place) || count_own(place, STARTERS " " CLOSURES) > 1)
			return unless_calm(place, "it reads what may be work, or a result");
		return for_others("a task's own loop reads what others write");
	default:
		return idle("it waits for a signal, a terminal or the like");
	}
}

/* It is in a request, or in a task that ends soon after. */
static struct judgement judge_job(const struct sleeps *sleeps, const struct sleep_place *place)
{
	if (place->program->is_calm)
		return idle("it is a job's brief wait, and no request is kept waiting");
	if (!waits_for_result(place) && place->task != TASK_EVENT && is_crowd(sleeps, place) &&
	    find_kin(sleeps, place).holding >= 1 - CAPACITY_SLACK)
		return pool("pool",
			    "jobs wait here, while others are further on in the same function");
	if (is_in_job(place) && (waits_for_result(place) || is_prompt(place)))
		return blocked("future", "it is under a function that runs a job");
	if (waits_for_result(place) && is_crowd(sleeps, place))
		return blocked("future", "several tasks wait for results");
	return unknown("a job waits here, for a result or in a long poll");
}

/* It takes from a queue, or waits on a condition, an event or a future. */
static struct judgement judge_taker(const struct sleeps *sleeps, const struct sleep_place *place)
{
	struct kin kin = find_kin(sleeps, place);
	bool is_moving_crowd = is_crowd(sleeps, place) && place->wakes >= LEAST_LEFT;

	if (is_in_job(place) || is_short_lived(place))
		return judge_job(sleeps, place);
	if (is_moving_crowd && waits_for_result(place) && !place->program->is_calm)
		return blocked("future", "several tasks wait for results");
	if (is_moving_crowd && kin.leave_it && !place->clues.is_in_worker)
		return pool("pool",
			    "its tasks go on to work in the same function, and then leave it");
	if (is_moving_crowd && place->capacity > 1 && !place->clues.is_in_worker &&
	    fabs(kin.holding - place->capacity) <= CAPACITY_SLACK * place->capacity)
		return pool("pool", "as many tasks are at work as its channel has room for");
	if (place->task == TASK_EVENT || waits_for_result(place))
		return is_crowd(sleeps, place) && count_own(place, STARTERS " " CLOSURES) > 1
			       ? unless_calm(place, "they wait for an event")
			       : for_others("it waits to be told to go on, or to end");
	if (place->clues.is_in_worker || count_own(place, STARTERS) <= 1 ||
	    (count_own(place, STARTERS " " CLOSURES) <= 1 &&
	     (place->task != TASK_CONDITION || !is_crowd(sleeps, place))))
		return for_work("a task's own loop waits for work");
	return unless_calm(place, "nothing shows whether it waits for work, or within a job");
}

static struct judgement judge_alone(const struct sleeps *sleeps, const struct sleep_place *place)
{
	if (place->task == TASK_LOCK)
		return (struct judgement){ .standing = STANDING_LOCK };
	if (place->task <= TASK_READY || seen_is_socket(place->seen))
		return (struct judgement){ .standing = STANDING_ACTIVE };
	if (place->is_slight)
		return idle("it is too brief to matter");
	if (!place->stack->depth || place->task == TASK_OTHER)
		return unless_calm(place, "nothing shows what it waits for");
	if (!place->clues.caller && !is_in_job(place))
		return idle("it is a standard library's own task");
	if (place->task == TASK_SLEEP)
		return judge_sleep(sleeps, place);
	if (place->task == TASK_READ || place->task == TASK_WRITE)
		return judge_descriptor(place);
	if (place->task == TASK_JOIN)
		return for_others("it waits for other tasks to end");
	if (place->clues.act == ACT_BORROW &&
	    (place->clues.is_act_of_library || is_crowd(sleeps, place) || is_in_job(place)))
		return pool("pool", "its caller's name is that of borrowing from a pool");
	if (place->task == TASK_PUT)
		return judge_put(sleeps, place);
	return place->task == TASK_PERMIT ? judge_permit(sleeps, place)
					  : judge_taker(sleeps, place);
}

/* Whether anything else in its program could explain a task that waits for others. */
static bool has_company(const struct sleeps *sleeps, const struct sleep_place *place)
{
	FOR_EACH_POINTER (const struct sleep_place, other, sleeps->places) {
		if (other->is_slight)
			break;
		if (other->program != place->program || seen_is_socket(other->seen))
			continue;
		if (other->judgement.standing > STANDING_IDLE &&
		    place_threads(sleeps, other) >= NOBODY)
			return true;
		if (other->task_noun && !other->judgement.follows && !is_in_job(place) &&
		    (other->clues.caller || other->judgement.takes_work))
			return true;
	}
	return false;
}

/*
 * A library may have one task read a connection, while another waits for it. Then the sockets show
 * the peer, and the tasks the place, of one and the same wait.
 */
static void join_with_connections(const struct sleeps *sleeps, struct sleep_place *place)
{
	FOR_EACH_POINTER (struct sleep_place, awaited, sleeps->places) {
		if (awaited->seen != SEEN_AWAITED || awaited->program != place->program ||
		    (place->seen == SEEN_REPLY
			     ? awaited->address != place->address
			     : !waits_for_result(place) || awaited->seen_ns < place->seen_ns / 2 ||
				       awaited->seen_ns > place->seen_ns * 2))
			continue;
		awaited->judgement = (struct judgement){ .standing = STANDING_ACTIVE };
		place->seen = SEEN_REPLY;
		place->address = awaited->address;
		place->judgement =
			blocked("reply", "it has sent a request, and waits for its reply");
		return;
	}
}

/* A lone sender may only be making things on demand, but not where others like it are stuck. */
static bool is_stuck_with_others(const struct sleeps *sleeps, const struct sleep_place *place)
{
	if (place->task != TASK_PUT || place->wakes || !place->still_ns)
		return false;
	FOR_EACH_POINTER (const struct sleep_place, other, sleeps->places)
		if (other->program == place->program && other->task_noun && other->still_ns &&
		    !other->wakes && other->judgement.standing >= STANDING_BLOCKED &&
		    other->judgement.standing != STANDING_ACTIVE)
			return true;
	return false;
}

void task_rules_judge(struct sleeps *sleeps)
{
	FOR_EACH_POINTER (struct sleep_place, place, sleeps->places)
		if (place->task_noun)
			place->judgement = judge_alone(sleeps, place);
	FOR_EACH_POINTER (struct sleep_place, place, sleeps->places) {
		if (place->is_slight || !place->task_noun)
			continue;
		if (place->judgement.standing == STANDING_BLOCKED)
			join_with_connections(sleeps, place);
		else if (place->judgement.standing == STANDING_UNKNOWN &&
			 is_stuck_with_others(sleeps, place))
			place->judgement = blocked(
				"queue", "it waits to put something, while other tasks are stuck");
		else if (place->judgement.follows && !place->program->is_calm &&
			 !has_company(sleeps, place))
			place->judgement = unknown("it waits for other tasks, but none is at work");
	}
}
