/*
 * The ring that carries records to user space. It takes no lock and wakes nobody: the reader polls.
 *
 * The kernel's own ring buffer would not do. It has a lock, and contention_end fires with the
 * contended lock held. So one tool's ring lock can run a second tool's handler, which wants its own
 * ring lock, while another CPU does the reverse; before Linux 6.15 both then spin for ever. On
 * PREEMPT_RT without commit 8b62645b09f8 that lock also sleeps, which the scheduler's hooks must
 * not. A handler that waits for nothing cannot be part of a deadlock, whatever other tools do.
 *
 * A writer claims bytes by moving `claimed_bytes`, fills them, and then stores their number in
 * their first word. The reader stops at a first word of zero, and zeroes all that it has read.
 */
#pragma once

#include "bpf/core/settings.h"

ARRAY_MAP(ring, char[RING_SEGMENT_BYTES + RING_OVERHANG_BYTES],
	  1); /* User space gives it enough segments for config.ring_bytes. */

extern struct ring_cursors ring_cursors;

#define RING_NO_ROOM (~0ULL)

/* Returns the position of that many bytes, or RING_NO_ROOM. */
__u64 ring_claim(__u64 size_bytes);

/* Returns how full the ring is, in 64ths. */
static __always_inline __u64 ring_fill(void)
{
	__u64 read_bytes = *(volatile __u64 *)&ring_cursors.read_bytes;

	return (*(volatile __u64 *)&ring_cursors.claimed_bytes - read_bytes) * 64 /
	       config.ring_bytes;
}

/*
 * Returns zeroed room for a record, or NULL if the ring is full. The caller must commit it, as no
 * later record is read until then.
 */
static __always_inline void *ring_reserve(__u64 size_bytes)
{
	__u64 position = ring_claim(ring_slot_bytes(size_bytes));
	__u32 index = (position & (config.ring_bytes - 1)) / RING_SEGMENT_BYTES;
	__u64 offset = position & (config.ring_bytes - 1);
	char *segment;

	if (position == RING_NO_ROOM)
		return NULL;
	segment = bpf_map_lookup_elem(&ring, &index);
	barrier_var(offset);
	offset &= RING_SEGMENT_BYTES - sizeof(__u64);
	return segment ? segment + offset + sizeof(__u64) : NULL;
}

static __always_inline void ring_commit(void *record, __u64 size_bytes)
{
	arch_store_release((__u64 *)record - 1, size_bytes);
}

/* Copies a finished record into the ring. Returns false if there is no room. */
static __always_inline bool ring_send(const void *record, __u64 size_bytes)
{
	void *room = ring_reserve(size_bytes);

	if (!room)
		return false;
	bpf_probe_read_kernel(room, size_bytes, record);
	ring_commit(room, size_bytes);
	return true;
}
