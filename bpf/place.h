/*
 * A wait has a place, an identity and a release. The place is its user stack, which says what kind
 * of wait it is; only user space can tell that, so each new place is a question, and the answer is
 * kept among the unwind rules. Until it comes, a futex wait is taken to be for its word.
 */
#pragma once

#include "bpf/stacks.h"

/* The answer, or all zeros; in which case the question is sent, once. */
static __always_inline struct place place_ask(__u64 stack, __u32 flags)
{
	struct place place = place_find(stack);
	__u64 mention = hash_mix(RECORD_QUESTION, stack) | 1;
	struct question_record *record;

	if (place.flags || !stack || is_seen(mention))
		return place;
	record = ring_reserve(sizeof(*record));
	if (!record)
		return place;
	record->header = (struct record_header){ .kind = RECORD_QUESTION, .id = stack };
	record->wait_flags = flags;
	ring_commit(record, sizeof(*record));
	mark_seen(mention);
	return place;
}

/* Two places are one lock's if one release wakes waiters from both, which user space works out. */
static __always_inline void place_note_release(__u64 release_stack, __u64 queue)
{
	__u64 mention = hash_mix(release_stack, queue) | 1;
	struct handover_record *record;

	if (!release_stack || is_seen(mention))
		return;
	record = ring_reserve(sizeof(*record));
	if (!record)
		return;
	record->header = (struct record_header){ .kind = RECORD_HANDOVER, .id = release_stack };
	record->queue = queue;
	ring_commit(record, sizeof(*record));
	mark_seen(mention);
}
