/* Weighs the signs of bpf/behaviour.h, for a wait that may be for a lock or for work. */
#pragma once

#include "runtimes/runtime.h"

struct signs {
	uint64_t wait_ns;
	uint64_t woken_ns;
	uint64_t passed_on_ns;
	uint64_t by_fellow_ns;
	uint64_t on_held_ns;	  /* on a word with a value that a held lock has */
	uint64_t on_contended_ns; /* the same, just as a glibc mutex waits */
	uint64_t passed_on;
	uint64_t by_fellow;
	uint64_t woken;
	uint64_t kept_turns;
};

void signs_add(struct signs *signs, const struct tally *wait);
bool signs_show_lock(const struct signs *signs, const struct lock_kind *kind);
