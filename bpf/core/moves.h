/*
 * A thread that requeues a sleeper cannot reach its struct thread. It joins the new queue on the
 * sleeper's behalf, and leaves a note for it. Whoever takes that note must leave the queue.
 */
#pragma once

#include "bpf/core/queue.h"

#define MOVE_SLOT_BITS 16

/*
 * A note is kept under the slot of the sleeper's word. It has the new slot plus one in its low
 * bits, and `ready_ns` above them. 0 means that there is no note.
 */
ARRAY_MAP(moves, __u64, LOCK_SLOTS);

struct move {
	__u32 slot;	/* NO_SLOT if there was no move */
	__u64 ready_ns; /* how long before the move the sleeper had been signalled */
};

/* Leaves a note. Returns false if one is there already. */
static __always_inline bool move_put(__u32 from_slot, struct move move)
{
	__u64 *note = bpf_map_lookup_elem(&moves, &from_slot);

	if (!control.has_moves)
		control.has_moves = true;
	return note && !__sync_val_compare_and_swap(
			       note, 0, move.ready_ns << MOVE_SLOT_BITS | (move.slot + 1));
}

static __always_inline struct move move_take(__u32 from_slot)
{
	__u64 *note = control.has_moves ? bpf_map_lookup_elem(&moves, &from_slot) : NULL;
	__u64 bits = note && *note ? __sync_lock_test_and_set(note, 0) : 0;

	return (struct move){ bits ? bits % (1 << MOVE_SLOT_BITS) - 1 : NO_SLOT,
			      bits >> MOVE_SLOT_BITS };
}

/* Takes the note, if there is one, and leaves the queue that it names. */
static __always_inline void move_drop(__u32 from_slot, __u64 now_ns)
{
	__u32 slot = move_take(from_slot).slot;

	if (slot != NO_SLOT)
		queue_leave(slot, NO_SLOT, now_ns);
}
