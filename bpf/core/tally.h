/*
 * Sums events. A caller builds one tally in its work area, and adds that to its CPU's table. A sum
 * that loses its place there goes through the ring, and what the ring cannot take counts as lost.
 */
#pragma once

#include "bpf/core/announce.h"
#include "bpf/core/switches.h"

/* Starts the work area's tally, with a count of one. */
static __always_inline struct tally *tally_begin(struct work *work, enum tally_kind kind,
						 __u64 thread, __u64 lock, struct stacks stacks)
{
	work->tally = (struct tally){
		.key = { .kind = kind,
			 .thread = thread,
			 .lock = lock,
			 .stacks = stacks,
			 .words = { 0 } },
		.count = 1,
	};
	return &work->tally;
}

/* Adds the work area's tally, which is of a time that ends at `end_ns`. */
int tally_add(struct work *work, __u64 end_ns);
