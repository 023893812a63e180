/* Claims room in the ring by compare-and-swap. ring.h has the protocol, and the reasons for it. */
#include "bpf/core/ring.h"

/* Each failure is another writer's success, so this gives up only in a crowd. */
#define CLAIM_ATTEMPTS 64

struct ring_cursors ring_cursors;

GLOBAL __u64 ring_claim(__u64 size_bytes)
{
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < CLAIM_ATTEMPTS; i++) {
		/*
		 * They are read in this order, so that the reader is never seen ahead of the
		 * writers.
		 */
		__u64 read_bytes = *(volatile __u64 *)&ring_cursors.read_bytes;
		__u64 position = *(volatile __u64 *)&ring_cursors.claimed_bytes;

		if (position + size_bytes - read_bytes > config.ring_bytes)
			break;
		if (__sync_val_compare_and_swap(&ring_cursors.claimed_bytes, position,
						position + size_bytes) == position)
			return position;
	}
	return RING_NO_ROOM;
}
