/*
 * Sends user space the questions about places, and the releases that tie places together. Each is
 * announced under a mention of its own, so it is sent once however often it comes up.
 */
#include "bpf/stacks/place.h"

GLOBAL int place_send_question(__u64 stack, __u32 flags)
{
	__u64 mention = hash_mix(RECORD_QUESTION, stack) | 1;
	struct question_record *record =
		stack ? announce_begin(mention, RECORD_QUESTION, stack, sizeof(*record)) : NULL;

	if (record) {
		record->wait_flags = flags;
		announce_end(mention, record, sizeof(*record));
	}
	return 0;
}

GLOBAL int place_note_release(__u64 stack, __u64 queue)
{
	__u64 mention = hash_mix(stack, queue) | 1;
	struct handover_record *record =
		stack ? announce_begin(mention, RECORD_HANDOVER, stack, sizeof(*record)) : NULL;

	if (record) {
		record->queue = queue;
		announce_end(mention, record, sizeof(*record));
	}
	return 0;
}
