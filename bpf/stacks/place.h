/*
 * A wait has a place, an resource and a release. The place is its user stack, which says what kind
 * of wait it is; only user space can tell that, so each new place is a question, and the answer is
 * kept among the unwind rules. Until it comes, a futex wait is taken to be for its word.
 */
#pragma once

#include "bpf/stacks/stacks.h"

int place_send_question(__u64 stack, __u32 flags);

/* The answer, or all zeros; in which case the question is sent, once. */
static __always_inline struct place place_ask(__u64 stack, __u32 flags)
{
	struct place place = place_find(stack);

	if (!place.flags)
		place_send_question(stack, flags);
	return place;
}

/* Two places are one lock's if one release wakes waiters from both, which user space works out. */
int place_note_release(__u64 stack, __u64 queue);
