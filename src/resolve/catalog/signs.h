/*
 * Sums of the signs that waits carry (bpf/waits/behaviour.h), for one lock or one queue over the
 * whole trace. identity/inference.h weighs them. A thread has a *turn* from being woken until it
 * next waits in that queue.
 */
#pragma once

#include <stdint.h>

#include "bpf/abi.h"

struct signs {
	/* Time. Each is a part of the first, but for the last, which is blame. */
	uint64_t wait_ns;
	uint64_t woken_ns;	    /* in waits that a wake ended */
	uint64_t unwatched_ns;	    /* in those of them that could give no sign */
	uint64_t passed_on_ns;	    /* ended by a thread that got its turn meanwhile */
	uint64_t by_past_waiter_ns; /* ended by a thread that has waited there too */
	uint64_t on_held_ns;	    /* on a word with a value that a held lock has */
	uint64_t sem_undo_ns;	    /* on a System V semaphore, with SEM_UNDO */
	uint64_t holder_reading_ns; /* for a holder that was reading from a pipe */

	/* Counts of waits. */
	uint64_t passed_on;
	uint64_t by_past_waiter;
	uint64_t woken;
	uint64_t by_outsider; /* ended by a thread that does not wait there */
	uint64_t kept_turns;  /* after a turn that woke nobody, or that overlapped another */
	uint64_t in_vain;     /* after a wake from which the thread came straight back */
};

void signs_add(struct signs *signs, const struct tally *wait);
void signs_merge(struct signs *signs, const struct signs *more);
