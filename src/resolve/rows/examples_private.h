/* What the three files behind examples.h share: examples.c, example_waits.c and example_blame.c. */
#pragma once

#include "resolve/rows/by_id.h"
#include "resolve/rows/examples.h"
#include "resolve/rows/tally_keys.h"

/*
 * A stack that has waited for this many words is of a family of locks, to which a new word may
 * belong.
 */
#define FAMILY_WORDS 3

/* The first few locks that one user stack has waited for. */
struct stack_words {
	uint64_t stack;
	uint64_t ids[FAMILY_WORDS];
};

struct example {
	struct tally tally; /* first, as the set's key; its sums are multiplied by `weight` */
	double weight;
	uint64_t learned_ns;
	struct object *object;
	const struct stack_words *words; /* of a wait */
	uint64_t pool;
	bool has_told_lock;
};

/* The examples of one site, or those of one lock. */
struct group {
	uint64_t id;
	GPtrArray *members;
	const struct object *told; /* a lock that a runtime has told of at this site, or NULL */
	double draw;		   /* where in the weights the last draw fell, from 0 to 1 */
};

struct examples {
	struct catalog *catalog;
	GHashTable *all;    /* a set of struct example */
	GHashTable *groups; /* a set of struct group, by site or by the address of an object */
	GHashTable *words;  /* a set of struct stack_words */
	struct trace_clock clock;
	double hooked_ns;   /* the time that the examples are from, weighted as they are */
	double unhooked_ns; /* of this round */
};

/* Whether a wait's lock is more than its futex word, as where a runtime has said what it is for. */
bool examples_has_told_lock(struct catalog *catalog, const struct tally_key *key);
/* Returns a hash that is the same for threads whose names differ only in their numbers. */
uint64_t examples_pool_of(struct catalog *catalog, uint64_t thread_id);
/* Multiplies a tally's count and sums. */
struct tally examples_scale(struct tally tally, double factor);

/* Rounds up or down at random, so that many small amounts still add up. */
static inline uint64_t round_fairly(double amount)
{
	return amount + g_random_double();
}

static inline uint32_t site_in(const struct tally_key *key)
{
	return key->kind == TALLY_WAIT	   ? key->wait.site
	       : key->kind == TALLY_OFFCPU ? key->offcpu.site
					   : 0;
}

static inline double mean_ns(const struct tally *tally)
{
	return (double)tally->ns / MAX(tally->count, 1);
}
