/*
 * Explains what the sampler has counted. It knows how long threads waited, at which site and for
 * which word, but has no stacks, no count of brief waits, and no holders. The hooks have all that,
 * but only for their bursts.
 *
 * So the hooks' recent tallies are kept as *examples*. A sample's time is shared among the examples
 * of its site, and a lock's sampled waiting among the holders of that lock. No total comes from an
 * example: they only say what the sampler's time consists of.
 */
#pragma once

#include "resolve/identity/objects.h"

/* How long the trace has run, and for how much of that the hooks were detached. */
struct trace_clock {
	uint64_t traced_ns;
	uint64_t unhooked_ns;
};

/* Takes a tally that has been made up from examples. */
struct tally_sink {
	void (*add)(void *context, const struct tally *tally);
	void *context;
};

enum hold_length {
	HOLDS_SHORT,
	HOLDS_LONG,
	HOLD_LENGTHS
};

static inline enum hold_length hold_length_of(const struct tally *hold)
{
	return hold->hold.held_ns / MAX(hold->count, 1) < LONG_SLEEP_NS ? HOLDS_SHORT : HOLDS_LONG;
}

/* The waiting for one lock whose releases no hook has seen, by the holds that it was behind. */
struct unexplained {
	uint64_t behind_ns[HOLD_LENGTHS];
	uint64_t behind_any_ns; /* long waits, each of which may be for one hold or for many */
};

struct examples;

struct examples *examples_create(struct catalog *catalog);
void examples_destroy(struct examples *examples);

/* Begins a round of the calls below, in their order. Older examples lose weight to the new. */
void examples_begin(struct examples *examples, struct trace_clock clock);
/*
 * Learns from a wait, a period off the CPU, or blame. `object` is its lock, or NULL if it has none.
 */
void examples_learn(struct examples *examples, const struct tally *tally, struct object *object);
/*
 * Gives tallies with stacks, which add up to the sample's time, and tells the sampler what such
 * sleeps are. Returns false, and gives nothing, if there is no example. One that cannot tell the
 * callers is used only if `is_final`.
 */
bool examples_explain(struct examples *examples, const struct tally *sample, bool is_final,
		      struct tally_sink sink);
/* Gives the holds, and what their holders did, for such waiting. Returns its wake-up delay. */
uint64_t examples_blame(struct examples *examples, struct object *object,
			struct unexplained waiting, struct tally_sink sink);

/*
 * Gives a sampled wait what it lacks, from an example at its site: a stack, or the lock that its
 * runtime would have told, had the wait not ended before that was read. Its own stack, if any, must
 * be named.
 */
void examples_place(struct examples *examples, struct tally_key *key);
/* Keeps the ids and locks of the examples from the next sweep. */
void examples_keep_ids(const struct examples *examples);

static inline enum basis basis_of(const struct tally_key *key)
{
	return key->kind == TALLY_WAIT	   ? key->wait.basis
	       : key->kind == TALLY_OFFCPU ? key->offcpu.basis
					   : BASIS_HOOKS;
}

/*
 * The sampler sees such a loop only in sched_yield, and anew at each tick. So it
 * cannot count the waits, and its total may be low by an unknown part.
 */
static inline bool is_yielding(const struct tally_key *key)
{
	return key->kind == TALLY_WAIT && wait_kind(key->wait.flags) == WAIT_KIND_YIELD;
}

/* Whether a tally needs an example, as no stack has been taken or copied for it. */
static inline bool examples_are_needed(struct catalog *catalog, const struct tally_key *key)
{
	return basis_of(key) != BASIS_HOOKS && !catalog_stack(catalog, key->stacks.user) &&
	       (key->stacks.user || !key->stacks.kernel);
}
