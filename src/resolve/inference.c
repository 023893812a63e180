#include "resolve/inference.h"

/* Fewer hand-overs than this may be chance, as when a pool starts. */
#define LEAST_HANDOVERS 8
/*
 * With one slow holder that never waits and two quick ones, half of the waiting is passed on. A
 * busy pool whose workers give each other work stays well under a third.
 */
#define PASSED_ON_PARTS 3
/* At a true lock, only a thread that is preempted on its way back seems to have kept its turn. */
#define HANDOVERS_PER_KEPT_TURN 10

void signs_add(struct signs *signs, const struct tally *wait)
{
	const struct wait_key *key = &wait->key.wait;
	uint32_t protocol = key->flags & (WAIT_ON_TWO | WAIT_BITSET | WAIT_TIMED | WAIT_VECTOR);

	signs->wait_ns += wait->ns;
	signs->on_held_ns += key->flags & (WAIT_ON_ONE | WAIT_ON_TWO) ? wait->ns : 0;
	signs->on_contended_ns += protocol == WAIT_ON_TWO ? wait->ns : 0;
	signs->kept_turns += key->signs & SIGN_KEPT_TURN ? wait->count : 0;
	if (key->outcome == OUTCOME_SLEPT) {
		signs->woken_ns += wait->ns;
		signs->woken += wait->count;
	}
	if (key->signs & SIGN_PASSED_ON) {
		signs->passed_on_ns += wait->ns;
		signs->passed_on += wait->count;
	}
	if (key->signs & SIGN_BY_FELLOW) {
		signs->by_fellow_ns += wait->ns;
		signs->by_fellow += wait->count;
	}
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
	return is_nearly_all(signs, signs->on_contended_ns) ||
	       (is_nearly_all(signs, signs->on_held_ns) && signs->woken_ns >= signs->wait_ns / 2 &&
		signs->kept_turns * HANDOVERS_PER_KEPT_TURN <= signs->woken);
}

bool signs_show_lock(const struct signs *signs, const struct lock_kind *kind)
{
	if (signs->passed_on_ns >= signs->wait_ns / PASSED_ON_PARTS &&
	    are_enough(signs, signs->passed_on))
		return true;
	/* Those who wait for a semaphore's signal do not post it, unless it is a lock. */
	if (kind == &kind_semaphore)
		return signs->by_fellow_ns >= signs->wait_ns / 2 &&
		       are_enough(signs, signs->by_fellow);
	return kind == &kind_futex && has_word_of_lock(signs);
}
