/*
 * All waits of one tally have the same signs, so its time and count go whole to each that is set.
 */
#include "resolve/catalog/signs.h"

void signs_add(struct signs *signs, const struct tally *wait)
{
	const struct wait_key *key = &wait->key.wait;

	signs->wait_ns += wait->ns;
	signs->on_held_ns += key->flags & (WAIT_ON_ONE | WAIT_ON_TWO) ? wait->ns : 0;
	signs->kept_turns += key->signs & (SIGN_KEPT_TURN | SIGN_OUT_OF_TURN) ? wait->count : 0;
	signs->in_vain += key->signs & SIGN_IN_VAIN ? wait->count : 0;
	signs->by_outsider += key->signs & SIGN_BY_OUTSIDER ? wait->count : 0;
	signs->sem_undo_ns += key->flags & WAIT_SEM_UNDO ? wait->ns : 0;
	if (key->outcome == OUTCOME_SLEPT) {
		signs->woken_ns += wait->ns;
		signs->woken += wait->count;
		signs->unwatched_ns += key->signs & SIGN_WATCHED ? 0 : wait->ns;
	}
	if (key->signs & SIGN_PASSED_ON) {
		signs->passed_on_ns += wait->ns;
		signs->passed_on += wait->count;
	}
	if (key->signs & SIGN_BY_PAST_WAITER) {
		signs->by_past_waiter_ns += wait->ns;
		signs->by_past_waiter += wait->count;
	}
}

void signs_merge(struct signs *signs, const struct signs *more)
{
	signs->wait_ns += more->wait_ns;
	signs->woken_ns += more->woken_ns;
	signs->unwatched_ns += more->unwatched_ns;
	signs->passed_on_ns += more->passed_on_ns;
	signs->by_past_waiter_ns += more->by_past_waiter_ns;
	signs->sem_undo_ns += more->sem_undo_ns;
	signs->on_held_ns += more->on_held_ns;
	signs->holder_reading_ns += more->holder_reading_ns;
	signs->passed_on += more->passed_on;
	signs->by_past_waiter += more->by_past_waiter;
	signs->woken += more->woken;
	signs->by_outsider += more->by_outsider;
	signs->kept_turns += more->kept_turns;
	signs->in_vain += more->in_vain;
}
