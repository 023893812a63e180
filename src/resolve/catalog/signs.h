#pragma once

#include <stdint.h>

#include "bpf/abi.h"

struct signs {
	uint64_t wait_ns;
	uint64_t woken_ns;
	uint64_t unwatched_ns; /* a part of that, which could give no sign */
	uint64_t passed_on_ns;
	uint64_t by_fellow_ns;
	uint64_t on_held_ns;	    /* on a word with a value that a held lock has */
	uint64_t holder_reading_ns; /* blame for a holder that was reading from a pipe */
	uint64_t undone_ns;	    /* with WAIT_SEM_UNDO */
	uint64_t passed_on;
	uint64_t by_fellow;
	uint64_t woken;
	uint64_t by_outsider;
	uint64_t kept_turns; /* or had at once with another: what no lock allows */
	uint64_t in_vain;
};

void signs_add(struct signs *signs, const struct tally *wait);
void signs_merge(struct signs *signs, const struct signs *more);
