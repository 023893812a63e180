/*
 * Each judgement compares a few of the sums in struct signs with the thresholds below.
 *
 * The thresholds are judgements, and were not fitted to measurements. Each lies between what a lock
 * does and what some kind of idle wait does. Loosen one and more pools rank as locks; tighten it
 * and more home-made locks pass as idle. tests/unit/test_resolve.c has cases on either side of
 * PASSED_ON_PARTS, HANDOVERS_PER_KEPT_TURN and BY_PAST_WAITER_PARTS. `make validate` runs the
 * workload not_a_lock, whose queue, cascade, barrier, pipeline and ring must stay idle.
 */
#include "resolve/identity/inference.h"

/* ---- A queue in which threads pass a turn on ---- */

/*
 * Fewer hand-overs than this may be chance, as when a pool starts. More would miss rarely used
 * locks.
 */
#define LEAST_HANDOVERS 8
/*
 * At least one part in this many of the waiting must be passed on. With one slow holder that never
 * waits and two quick ones, half of it is. A busy pool whose workers give each other work stays
 * well under a third.
 */
#define PASSED_ON_PARTS 3
/*
 * At a true lock, only a thread that is preempted on its way back seems to have kept its turn, so
 * one such in this many hand-overs is allowed. Allowing fewer would lose locks on busy CPUs.
 */
#define HANDOVERS_PER_KEPT_TURN 10

/* ---- A cascade of consumers, which only looks like such a queue ---- */

/*
 * A producer must start at least one wake in this many, so this is the longest chain of consumers
 * that is recognised. With more, a lock that an outsider seldom takes could pass for a cascade.
 */
#define CASCADE_MOST_WAKES 32
/* More than this many thirds of those chains must end with threads still waiting. */
#define CASCADE_UNFINISHED_THIRDS 2

/* ---- One word that is used as a lock is ---- */

/*
 * "Nearly all" of the waiting leaves out at most one part in this many. It applies to waits on the
 * values of a held lock, which a counter has only in passing, and to waits with SEM_UNDO.
 */
#define STRAY_PARTS 10
/*
 * A wake must end one part in this many of the waiting on a bare futex. Else it is a timed sleep.
 */
#define WOKEN_PARTS 2
/* One part in this many of a semaphore's waiting must be ended by a thread that waits on it too. */
#define BY_PAST_WAITER_PARTS 2

/* ---- A pool that takes turns to wait for work ---- */

/* It is no lock if its holder reads a pipe for more than one part in this many of the waiting. */
#define READING_HOLDER_PARTS 2

static uint64_t watched_ns(const struct signs *signs)
{
	return signs->wait_ns - signs->unwatched_ns;
}

static bool are_enough(const struct signs *signs, uint64_t handovers)
{
	return handovers >= LEAST_HANDOVERS &&
	       signs->kept_turns * HANDOVERS_PER_KEPT_TURN <= handovers;
}

static bool is_nearly_all(const struct signs *signs, uint64_t part_ns)
{
	return part_ns && part_ns >= signs->wait_ns - signs->wait_ns / STRAY_PARTS;
}

/* Waits for work are on a zero, or on a counter, which has a held lock's value only in passing. */
static bool has_word_of_lock(const struct signs *signs)
{
	return is_nearly_all(signs, signs->on_held_ns) &&
	       signs->woken_ns >= signs->wait_ns / WOKEN_PARTS &&
	       signs->kept_turns * HANDOVERS_PER_KEPT_TURN <= signs->woken;
}

/*
 * A producer wakes one consumer, and each wakes the next for as long as there is work. That ends
 * with threads left waiting, nearly every time. A lock is passed on until its queue is empty.
 */
static bool is_cascade(const struct signs *signs)
{
	return signs->by_outsider >= signs->woken / CASCADE_MOST_WAKES &&
	       3 * (signs->kept_turns + signs->in_vain) >
		       CASCADE_UNFINISHED_THIRDS * signs->by_outsider;
}

bool signs_show_followers(const struct signs *signs)
{
	return signs->holder_reading_ns > signs->woken_ns / READING_HOLDER_PARTS;
}

bool signs_show_queue(const struct signs *signs)
{
	return signs->passed_on_ns >= watched_ns(signs) / PASSED_ON_PARTS &&
	       are_enough(signs, signs->passed_on) && !is_cascade(signs);
}

bool signs_show_lock_word(const struct signs *signs, const struct lock_kind *kind)
{
	/* Those who wait for a semaphore's signal do not post it, unless it is a lock. */
	if (kind->is_semaphore)
		return is_nearly_all(signs, signs->sem_undo_ns) ||
		       (signs->by_past_waiter_ns >= watched_ns(signs) / BY_PAST_WAITER_PARTS &&
			are_enough(signs, signs->by_past_waiter));
	return kind == &kind_futex && has_word_of_lock(signs);
}
