/*
 * Each place is first judged by itself: by its system call, its behaviour and its names, in that
 * order. Those that are still unknown are then judged by their program's requests and its other
 * places. Last come the locks, which are none if their holder is only waiting for work.
 */
#include "analysis/judge/rules.h"

#include "analysis/judge/false_locks.h"
#include "analysis/judge/judgement.h"
#include "analysis/judge/other_end.h"
#include "analysis/judge/pools.h"
#include "analysis/judge/task_rules.h"
#include "base/each.h"

/* A wait that times out more than this often for each time that it is woken is a timer. */
#define TIMEOUTS_PER_WAKE 9
/* A thread that is at a place for this share of its time does next to nothing else. */
#define ALWAYS 0.9

static bool is_timer(const struct sleep_place *place)
{
	enum act act = place->clues.act;

	return place->seen == SEEN_TIMER || act == ACT_SLEEP ||
	       ((act == ACT_UNKNOWN || act == ACT_SIGNAL) && place->timeout_ns &&
		place->timeouts > TIMEOUTS_PER_WAKE * place->wakes);
}

/* What a sleep that holds a job up is called. */
static const char *kind_of(const struct sleep_place *place)
{
	if (place->clues.setting == SETTING_CALLBACK)
		return "loop";
	if (place->seen == SEEN_REPLY)
		return "reply";
	if (place->seen == SEEN_INPUT)
		return "input";
	if (place->seen == SEEN_CHILD)
		return "child";
	if (place->seen == SEEN_CLIENT)
		return "client";
	if (is_timer(place))
		return "sleep";
	return place->clues.act == ACT_FUTURE || place->clues.act == ACT_JOIN ? "future" : "wait";
}

static bool is_still(const struct sleep_place *place)
{
	return place->still_ns > place->seen_ns / 2;
}

/* A JVM runs the main function in a thread of its own. */
static bool is_main(const struct sleep_place *place)
{
	return place->has_only_main_threads || place->clues.is_in_main;
}

static double count_active(const struct sleeps *sleeps, const struct program *program)
{
	return profile_count(sleeps->profile, program->seen_ns[SEEN_RUNNING] +
						      program->seen_ns[SEEN_PREEMPTED] +
						      program->seen_ns[SEEN_DISK]);
}

static struct judgement judge_spinner(const struct sleep_place *place)
{
	if (place->clues.setting == SETTING_RUNTIME || place->clues.setting == SETTING_DISPATCH ||
	    g_hash_table_size(place->tids) < 2)
		return (struct judgement){ .standing = STANDING_ACTIVE };
	if (place->seen == SEEN_POLLING_LOCK)
		return pool("polled_lock", "they sleep between tries of a lock");
	if (place->seen == SEEN_RETRYING)
		return unknown(
			"they are in a loop that begins again when another thread gets there first");
	if (place->seen == SEEN_SPINNING_LOCK || place->clues.is_named_lock)
		return pool("user_spin", "they spin in a loop that takes a lock");
	return unknown("they spin, for work or for each other");
}

static struct judgement judge_in_job(const struct sleep_place *place)
{
	if (is_timer(place) && place->clues.setting == SETTING_JOB &&
	    place->longest_ns < LONG_NAP_NS && !place->program->has_queued_requests)
		return idle("it is a job's brief sleep, and no request waits behind it");
	if ((place->clues.act == ACT_TAKE || place->clues.act == ACT_PERMIT) &&
	    (place->seen == SEEN_FUTEX || place->seen == SEEN_TIMER))
		return pool("pool", "a job waits to take something");
	return blocked(kind_of(place),
		       place->clues.setting == SETTING_JOB
			       ? "it is under a function that runs a job"
			       : "it is in a callback, and keeps an event loop from other work");
}

static struct judgement judge_reply(const struct sleeps *sleeps, const struct sleep_place *place)
{
	if (place->clues.setting == SETTING_TASK || place->clues.is_in_request ||
	    place->program->has_pending_requests)
		return blocked("reply", "a job has sent a request, and waits for its reply");
	if (place->longest_ns < PROMPT_REPLY_NS)
		return blocked("reply", "it has sent a request, and waits for its reply");
	if (other_end_is_at_work(sleeps, place))
		return blocked(
			"reply",
			"its request has long had no reply, and its peer is held up or at work");
	return unknown("its request has long had no reply, but may be a poll for work");
}

static struct judgement judge_call(const struct sleeps *sleeps, const struct sleep_place *place)
{
	if ((place->seen == SEEN_CHILD || place->seen == SEEN_INPUT) && is_still(place) &&
	    other_end_is_stuck(sleeps, place))
		return blocked(kind_of(place), "it waits for a process that is stuck");
	switch (place->seen) {
	case SEEN_ACCEPT:
		return for_work("it waits for a connection");
	case SEEN_POLL:
		return place->clues.setting == SETTING_TASK && place->program->has_pending_requests
			       ? unknown("it polls within an executor's task")
			       : for_work("it polls for events");
	case SEEN_CLIENT:
		return idle("it waits for its client to ask");
	case SEEN_EVENT:
		return idle("it waits for a signal, a terminal or the like");
	case SEEN_CHILD:
		return place->clues.setting == SETTING_TASK
			       ? blocked("child", "an executor's task waits for a process")
			       : for_others("it waits for a process to end");
	case SEEN_REPLY:
		return judge_reply(sleeps, place);
	case SEEN_INPUT:
		if (place->clues.is_in_worker && place->clues.own_depth <= 2)
			return for_work("a worker's loop reads its next job");
		return place->clues.own_depth == 1 && !place->clues.setting && !is_main(place)
			       ? for_others("a thread's own loop reads what others write")
			       : unknown("it reads what may be work, or a result");
	default:
		return unknown("nothing shows what it waits for");
	}
}

static struct judgement judge_waiting_for_threads(const struct sleeps *sleeps,
						  const struct sleep_place *place)
{
	bool is_crowd = place_threads(sleeps, place) > CROWD;
	bool is_all_asleep = count_active(sleeps, place->program) < NOBODY;

	if (place->clues.setting == SETTING_TASK && place->clues.act != ACT_BARRIER &&
	    (place->clues.act != ACT_SIGNAL || is_crowd))
		return blocked(kind_of(place), "an executor's task waits for other threads");
	switch (place->clues.act) {
	case ACT_FUTURE:
		return is_crowd ? blocked("future", "several threads wait for results")
				: for_others("it waits for the result of other threads' work");
	case ACT_BARRIER:
		return is_still(place) && is_all_asleep
			       ? unknown("its barrier does not move, but may only be where it waits for work")
			       : for_others("it waits for its fellows at a barrier");
	case ACT_SIGNAL:
		return is_main(place) ? for_others("a main thread waits to be told to end")
				      : unknown("it waits for an event");
	default:
		return for_others("it waits for other threads to end");
	}
}

static struct judgement judge_futex(const struct sleeps *sleeps, const struct sleep_place *place)
{
	const struct clues *clues = &place->clues;
	bool is_from_loop = clues->is_in_worker || (clues->own_depth <= 1 && !clues->setting);

	if (clues->act >= ACT_FUTURE && clues->act <= ACT_JOIN)
		return judge_waiting_for_threads(sleeps, place);
	if (clues->act == ACT_TAKE && is_from_loop)
		return for_work("a thread's own loop takes from a queue");
	if (clues->is_in_request && !clues->is_in_worker && clues->own_depth > 1 &&
	    place_threads(sleeps, place) > CROWD)
		return blocked("wait", "its callers' names are those of a job");
	if (clues->act == ACT_PERMIT && clues->setting == SETTING_TASK)
		return pool("pool", "an executor's task waits for a semaphore");
	if (clues->is_in_worker && (clues->act != ACT_PERMIT || place->wakes) &&
	    clues->own_depth <= 2)
		return for_work("it is called straight from a worker's loop");
	if (is_main(place) && clues->own_depth <= 1 && clues->caller && clues->caller->function)
		return for_others("a main thread waits to be told to end");
	return unknown("nothing shows whether it waits for work, or within a job");
}

/* A worker of Node often waits for its jobs in this way, and never returns to its loop. */
static bool is_atomics_wait(const struct sleep_place *place)
{
	return place->clues.caller->kind == FRAME_JAVASCRIPT &&
	       (place->seen == SEEN_FUTEX || place->seen == SEEN_TIMER);
}

static struct judgement judge_alone(const struct sleeps *sleeps, const struct sleep_place *place)
{
	const struct clues *clues = &place->clues;
	bool is_sleep = place->seen == SEEN_FUTEX || place->seen == SEEN_TIMER;

	if (place->seen == SEEN_LOCK)
		return (struct judgement){ .standing = STANDING_LOCK };
	if (place->seen <= SEEN_PREEMPTED || place->seen == SEEN_DISK ||
	    seen_is_socket(place->seen))
		return (struct judgement){ .standing = STANDING_ACTIVE };
	/*
	 * The rows of waits have all futex time, so this is only a stack that the census got wrong.
	 */
	if (place->seen == SEEN_FUTEX && !place->wait_ns && !sleeps->profile->omits_waits)
		return (struct judgement){ .standing = STANDING_ACTIVE };
	if (place->pool)
		return pool(clues->is_named_exclusive ? "custom_lock" : "pool",
			    "those who wait here also end the waits, by giving something back");
	if (place->is_slight)
		return idle("it is too brief to matter");
	if (place->seen <= SEEN_POLLING_LOCK)
		return judge_spinner(place);
	if (place->seen == SEEN_FULL)
		return blocked("pipe", "it writes to a pipe or a socket that is full");
	if (clues->act == ACT_INITIALISE)
		return blocked("init", "another thread is initialising the class");
	if (clues->runs_tasks && clues->setting != SETTING_CALLBACK && place->program->has_tasks)
		return idle("it waits for a task to be ready");
	if (clues->runs_tasks && clues->setting != SETTING_CALLBACK && !place->program->is_calm)
		return unknown("its runtime has tasks, whose waits lockprof does not see");
	if (clues->setting == SETTING_DISPATCH)
		return for_work("it is between the jobs of a loop that takes them");
	if (clues->setting == SETTING_RUNTIME && clues->act != ACT_PUT)
		return idle("it is a runtime's own thread");
	if (is_sleep && clues->act == ACT_PUT && place->seen != SEEN_TIMER)
		return blocked("queue", "it waits to put something on a full queue");
	if (is_sleep && clues->act == ACT_BORROW)
		return pool("pool", "its caller's name is that of borrowing from a pool");
	/* A worker thread's whole life may be one callback, which only its name would tell. */
	if (clues->setting >= SETTING_JOB && place->seen != SEEN_ACCEPT &&
	    (clues->setting == SETTING_JOB || is_main(place) ||
	     (clues->caller && clues->caller->function && !is_atomics_wait(place))))
		return judge_in_job(place);
	if (is_timer(place) && clues->is_named_lock && place_threads(sleeps, place) > CROWD)
		return pool("polled_lock", "they sleep in a function that takes a lock");
	if (is_timer(place))
		return idle("it sleeps until a timer");
	return place->seen == SEEN_FUTEX ? judge_futex(sleeps, place) : judge_call(sleeps, place);
}

/* What the rest of its program does, for a place that is not judged yet. */
struct company {
	bool has_loop;		/* its own threads wait for work elsewhere */
	bool has_work;		/* some thread is in a job, or may be */
	bool has_spare_workers; /* an executor has threads between jobs */
	bool has_own_others;	/* the program's functions sleep at some other place, and not for
				   threads */
};

static struct company find_company(const struct sleeps *sleeps, const struct sleep_place *place)
{
	struct company company = { 0 };

	FOR_EACH_POINTER (const struct sleep_place, other, sleeps->places) {
		if (other->is_slight)
			break;
		if (other == place || seen_is_socket(other->seen) || other->task_noun)
			continue;
		company.has_own_others |= !other->judgement.follows &&
					  (other->clues.caller || other->judgement.takes_work) &&
					  place_threads(sleeps, other) >= NOBODY;
		company.has_work |= (other->judgement.standing != STANDING_IDLE ||
				     (other->clues.caller && !other->judgement.takes_work)) &&
				    other->seen != SEEN_LOCK;
		if (other->program != place->program || !other->judgement.takes_work)
			continue;
		company.has_loop |= other->clues.own_depth < place->clues.own_depth &&
				    places_share_threads(place, other);
		company.has_spare_workers |=
			place_threads(sleeps, other) >= 0.5 && places_share_threads(place, other);
	}
	return company;
}

/* Whether there are about as many threads at the place as requests that have been taken up. */
static bool matches_requests(const struct sleeps *sleeps, const struct sleep_place *place,
			     struct company company)
{
	const struct program *program = place->program;
	double taken = profile_count(sleeps->profile, program->seen_ns[SEEN_UNANSWERED] +
							      program->seen_ns[SEEN_UNREAD]);
	double threads = place_threads(sleeps, place);

	/* A sleep that began long before any of them came is for none of them. */
	if (!program->has_pending_requests || !place->clues.caller ||
	    place->longest_ns > 2 * program->oldest_request_ns)
		return false;
	if (threads < CROWD)
		return program->has_queued_requests && threads >= 0.5 && !company.has_own_others;
	return threads <= taken + 0.5 && (program->has_queued_requests || threads >= taken / 2);
}

static void judge_in_company(const struct sleeps *sleeps, struct sleep_place *place)
{
	struct judgement *judgement = &place->judgement;
	bool is_unknown = judgement->standing == STANDING_UNKNOWN && place->seen >= SEEN_FUTEX &&
			  !place->clues.runs_tasks;
	bool is_nap = judgement->standing == STANDING_IDLE && is_timer(place);
	bool is_slow_client = place->seen == SEEN_CLIENT && place->program->has_queued_requests;
	struct company company;

	if (!is_unknown && !is_nap && !judgement->follows && !is_slow_client)
		return;
	company = find_company(sleeps, place);
	if (is_slow_client) {
		if (place->program->in_backlog >= 0.5)
			*judgement = blocked("client",
					     "its threads wait for clients, while others queue");
	} else if (matches_requests(sleeps, place, company) &&
		   (!is_nap || place->program->has_queued_requests ||
		    place->longest_ns >= LONG_NAP_NS)) {
		*judgement = blocked(kind_of(place),
				     "as many requests are unanswered as threads wait here");
	} else if (is_nap) {
		if (place->clues.setting == SETTING_TASK && !company.has_spare_workers &&
		    place_threads(sleeps, place) > CROWD && place->longest_ns < PROMPT_REPLY_NS)
			*judgement = unknown(
				"its executor's threads are all in tasks, and others may queue");
		else if (place->clues.own_depth > 1 && place->clues.setting == SETTING_UNKNOWN &&
			 !place->program->is_calm && g_hash_table_size(place->tids) > 1 &&
			 place_threads(sleeps, place) > ALWAYS * g_hash_table_size(place->tids))
			*judgement = unknown(
				"several threads only ever sleep here, which may be to try again");
	} else if (judgement->follows) {
		/* A Java service may wait on a future to be told to end, which is not done in
		 * Python. */
		if (place->clues.act == ACT_FUTURE && is_still(place) && !company.has_work &&
		    place->clues.caller && place->clues.caller->kind == FRAME_PYTHON)
			*judgement = blocked("future",
					     "it waits for a result that no thread is working on");
		else if ((!company.has_own_others ||
			  (place->clues.act == ACT_FUTURE && !company.has_work)) &&
			 !place->program->is_calm &&
			 count_active(sleeps, place->program) < NOBODY && place->seen != SEEN_CHILD)
			*judgement = unknown("it waits for other threads, but none is at work");
	} else if (company.has_loop) {
		*judgement =
			blocked(kind_of(place), "its threads wait for work at a shallower place");
	} else if (place->program->is_calm && place->clues.setting != SETTING_TASK) {
		*judgement = for_work("it is in a server that has no request waiting");
	}
}

/*
 * A thread may starve at a place that others pass, or sleep for long on purpose. Neither is a hang.
 */
static bool is_hung(const struct sleeps *sleeps, const struct sleep_place *place)
{
	bool gives_up = place->timeout_ns > place->wait_ns / 2 && !is_timer(place) &&
			place_threads(sleeps, place) >= 0.75 &&
			sleeps_is_throughout(sleeps, sleeps->profile->duration_ns);

	if (place->task_noun)
		return place->still_ns && !place->wakes;
	if (place->pool || place->wakes > g_hash_table_size(place->tids) ||
	    (seen_is_socket(place->seen) && place->program->seen_ns[SEEN_ANSWERING]))
		return false;
	return place->still_ns || (gives_up && !place->wakes);
}

/* Its requests are then in that loop's own entry. */
static bool has_late_loop(const struct sleeps *sleeps, const struct sleep_place *place)
{
	uint64_t wait_ns = 0;

	FOR_EACH_POINTER (const struct lock, lock, sleeps->profile->locks)
		for (guint i = 0; lock->info.is_blocking && i < lock->waits->len; i++) {
			const struct wait_row *row = lock->waits->pdata[i];

			wait_ns += row->thread->process == place->program->name ? row->stats.wait_ns
										: 0;
		}
	return wait_ns > place->seen_ns / 2;
}

/* Requests that nobody takes up, or that all wait for one peer, are held up whatever threads do. */
static void judge_requests(const struct sleeps *sleeps, struct sleep_place *place)
{
	const struct program *program = place->program;
	double count = profile_count(sleeps->profile, place->seen_ns);

	if (place->seen == SEEN_AWAITED && program->has_pending_requests &&
	    count >= MAX(0.5, (program->unanswered - program->in_backlog) / 2) &&
	    !program->seen_ns[SEEN_REPLY] && program->unanswered > CROWD)
		place->judgement = blocked(
			"reply", "its unanswered requests match those that it has passed on");
	else if (place->seen == SEEN_AWAITED && program->has_pending_requests && count >= 0.5 &&
		 !program->seen_ns[SEEN_REPLY] && other_end_is_at_work(sleeps, place))
		place->judgement = blocked(
			"reply", "it has unanswered requests, and its peer is held up or at work");
	else if (program->has_queued_requests &&
		 count >= (place->seen == SEEN_BACKLOG ? 0.5 : CROWD) &&
		 (place->seen == SEEN_BACKLOG || place->seen == SEEN_UNREAD) &&
		 !has_late_loop(sleeps, place))
		place->judgement =
			blocked("backlog", "requests have come, and nobody takes them up");
}

void rules_judge(struct sleeps *sleeps)
{
	pools_find(sleeps);
	FOR_EACH_POINTER (struct sleep_place, place, sleeps->places)
		if (!place->task_noun)
			place->judgement = judge_alone(sleeps, place);
	FOR_EACH_POINTER (struct sleep_place, place, sleeps->places) {
		if (place->is_slight || place->task_noun)
			continue;
		if (seen_is_socket(place->seen))
			judge_requests(sleeps, place);
		else
			judge_in_company(sleeps, place);
	}
	false_locks_judge(sleeps);
	task_rules_judge(sleeps);
	FOR_EACH_POINTER (struct sleep_place, place, sleeps->places)
		place->is_hung = (place->judgement.standing == STANDING_BLOCKED ||
				  place->judgement.standing == STANDING_POOL) &&
				 is_hung(sleeps, place);
}
