#include "resolve/identity/inference.h"

/* Fewer hand-overs than this may be chance, as when a pool starts. */
#define LEAST_HANDOVERS 8
/*
 * With one slow holder that never waits and two quick ones, half of the waiting is passed on. A
 * busy pool whose workers give each other work stays well under a third.
 */
#define PASSED_ON_PARTS 3
/* At a true lock, only a thread that is preempted on its way back seems to have kept its turn. */
#define HANDOVERS_PER_KEPT_TURN 10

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
	return part_ns && part_ns >= signs->wait_ns - signs->wait_ns / 10;
}

/* Waits for work are on a zero, or on a counter, which has a held lock's value only in passing. */
static bool has_word_of_lock(const struct signs *signs)
{
	return is_nearly_all(signs, signs->on_held_ns) && signs->woken_ns >= signs->wait_ns / 2 &&
	       signs->kept_turns * HANDOVERS_PER_KEPT_TURN <= signs->woken;
}

/*
 * A producer wakes one consumer, and each wakes the next for as long as there is work. That ends
 * with threads left waiting, nearly every time. A lock is passed on until its queue is empty.
 */
static bool is_cascade(const struct signs *signs)
{
	return signs->by_outsider >= signs->woken / 32 &&
	       3 * (signs->kept_turns + signs->in_vain) > 2 * signs->by_outsider;
}

bool signs_show_followers(const struct signs *signs)
{
	return signs->holder_reading_ns > signs->woken_ns / 2;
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
		return is_nearly_all(signs, signs->undone_ns) ||
		       (signs->by_fellow_ns >= watched_ns(signs) / 2 &&
			are_enough(signs, signs->by_fellow));
	return kind == &kind_futex && has_word_of_lock(signs);
}
