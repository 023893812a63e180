/* Sets of tallies, and what the keys of their different kinds have in common. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi.h"

/* Makes a set of structures that each begin with a struct tally_key. It frees its members. */
GHashTable *tally_set_create(void);

static inline bool tally_is_blame(const struct tally_key *key)
{
	return key->kind == TALLY_HOLD || key->kind == TALLY_HOLDER_OFFCPU ||
	       key->kind == TALLY_HOLDER_RUNNING;
}

static inline bool tally_is_unseen_hold(const struct tally_key *key)
{
	return key->kind == TALLY_HOLD && key->hold.evidence >= HOLD_UNSEEN;
}

/* Whether a tally is of something that has ended, and not of the part of a wait up to some edge. */
static inline bool tally_is_whole(const struct tally_key *key)
{
	return key->kind != TALLY_WAIT ||
	       (key->wait.outcome != OUTCOME_PART && key->wait.outcome != OUTCOME_OPEN);
}

/* Returns the low bits of the user stack at the end of the hold that some blame is for. */
static inline uint32_t tally_release_stack(const struct tally_key *key)
{
	return key->kind == TALLY_HOLDER_RUNNING  ? key->holder_running.release_stack
	       : key->kind == TALLY_HOLDER_OFFCPU ? key->holder_offcpu.release_stack
						  : key->stacks.user;
}
