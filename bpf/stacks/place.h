/*
 * A wait has a place, a resource and a release. The place is its user stack, which says what kind
 * of wait it is; only user space can tell that, so each new place is a question, and the answer is
 * kept among the unwind rules. Until it comes, a futex wait is taken to be for its word.
 */
#pragma once

#include "bpf/stacks/stacks.h"

int place_send_question(__u64 stack, __u32 flags);

/*
 * Returns what user space has said of this place. If it has said nothing, this returns all zeros
 * and sends the question, once.
 */
static __always_inline struct place place_ask(__u64 stack, __u32 flags)
{
	struct place place = place_find(stack);

	if (!place.flags)
		place_send_question(stack, flags);
	return place;
}

/*
 * Tells user space that a release with this stack has woken a waiter in this queue. Two places are
 * one lock's if one release wakes waiters from both.
 */
int place_note_release(__u64 stack, __u64 queue);
