#include "bpf/stacks/place.h"

GLOBAL int place_send_question(__u64 stack, __u32 flags)
{
	__u64 mention = hash_mix(RECORD_QUESTION, stack) | 1;
	struct question_record *record;

	if (!stack || is_seen(mention))
		return 0;
	record = ring_reserve(sizeof(*record));
	if (!record)
		return 0;
	record->header = (struct record_header){ .kind = RECORD_QUESTION, .id = stack };
	record->wait_flags = flags;
	ring_commit(record, sizeof(*record));
	mark_seen(mention);
	return 0;
}

GLOBAL int place_note_release(__u64 release_stack, __u64 queue)
{
	__u64 mention = hash_mix(release_stack, queue) | 1;
	struct handover_record *record;

	if (!release_stack || is_seen(mention))
		return 0;
	record = ring_reserve(sizeof(*record));
	if (!record)
		return 0;
	record->header = (struct record_header){ .kind = RECORD_HANDOVER, .id = release_stack };
	record->queue = queue;
	ring_commit(record, sizeof(*record));
	mark_seen(mention);
	return 0;
}
