/*
 * Turns ids into the threads, stacks and locks of one profile, adding each to it when it is first
 * asked for. All results belong to that profile.
 */
#pragma once

#include "resolve/identity/objects.h"
#include "target/cgroups.h"

/* It owns only `stacks`, a cache that points into the profile. */
struct resolver {
	struct catalog *catalog;
	const struct places *places;
	struct objects *objects;
	const struct kernel_symbols *kernel_symbols;
	struct cgroups *cgroups;
	struct profile *profile;
	GHashTable *stacks;
};

/* Empties the cache. Call it whenever `profile` is replaced. */
void resolver_clear(struct resolver *resolver);

/* An id that was lost gives a thread with no ids, or a stack with no frames. */
const struct thread *resolver_thread(struct resolver *resolver, uint64_t id);
const struct stack *resolver_stack(struct resolver *resolver, uint64_t user_id, uint64_t kernel_id);
/* Sets the row's waker, if it is known. An interrupt is a thread of its own, with no ids. */
void resolver_waker(struct resolver *resolver, uint64_t id, struct time_row *row);
/* Returns the catalog's stack with its frames named, or NULL if it was lost. */
struct raw_stack *resolver_raw_stack(struct resolver *resolver, uint64_t id);
struct wait_facts resolver_facts(struct resolver *resolver, const struct tally_key *key);
/* The lock that a wait with this key is for, or NULL. None of its time goes into naming it. */
struct object *resolver_object_of_wait(struct resolver *resolver, const struct tally_key *key);
/* Returns the profile's lock for an object, whose name is settled by this. NULL gives NULL. */
struct lock *resolver_lock(struct resolver *resolver, struct object *object);
/* The lock that a word or a queue belongs to; NULL if it has had no wait. */
struct object *resolver_object_of_word(struct resolver *resolver, uint64_t word_id,
				       uint64_t stack_id);
struct lock *resolver_lock_of_word(struct resolver *resolver, uint64_t word_id, uint64_t stack_id);

/* What a holder did. */
struct holder_activity {
	uint64_t thread;
	struct stacks stacks;
	enum task_state state;
	uint64_t blocked_on; /* the lock that it waited for, or 0 */
};

/* Adds a row to the lock that says what its holder did, for this much of the blame. */
void resolver_add_activity(struct resolver *resolver, struct lock *lock,
			   const struct holder_activity *activity, uint64_t blame_ns);
