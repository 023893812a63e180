/*
 * An *object* is one lock, as a report shows it. This finds the object that a wait is for, which
 * may have several words, or none. Objects outlive slices, so a lock keeps its key and its name
 * throughout a trace. A pointer to one is good until objects_sweep().
 */
#pragma once

#include "resolve/identity/inference.h"
#include "resolve/identity/places.h"
#include "symbols/kernel.h"

struct object {
	struct lock_info info;	      /* it owns the strings; see objects_name() for the name */
	const struct lock_kind *kind; /* of a user lock */
	GArray *mappings;	      /* of struct lock_mapping, or NULL */

	/* Private. */
	char *noun;
	bool is_kept;
	bool is_judged; /* by its behaviour */
	bool is_crowded;
	struct signs signs;
	GHashTable *site_ns;
};

/* What is known of one kind of wait. Any of the pointers may be NULL; the stacks are named. */
struct wait_facts {
	struct word *word;
	struct raw_stack *user_stack;
	const struct raw_stack *kernel_stack;
	uint32_t flags;
	uint32_t pid;
	bool is_sample;
};

struct objects;

struct objects *objects_create(const struct kernel_symbols *kernel_symbols,
			       const struct places *places);
void objects_destroy(struct objects *objects);

/* How well a wait shows its lock. Each level leans on those before it, so give them in order. */
enum clarity {
	CLEAR,
	CLEAR_UNLESS_SHARED, /* its word may be the thread's own, or one that others wait on too */
	UNCLEAR,
	CLARITY_COUNT
};

/* Returns the level at which this wait is to be given to objects_find(). */
enum clarity objects_clarity(const struct wait_facts *facts);
/*
 * Counts a wait's signs for its place. Do this for all that are CLEAR_UNLESS_SHARED, before finding
 * any.
 */
void objects_observe_place(struct objects *objects, const struct wait_facts *facts,
			   const struct tally *wait);
/*
 * Returns the lock that is waited for, and sets `class`. Returns NULL if this is no wait, or its
 * word is unknown. `wait_ns` counts towards the lock's name.
 */
struct object *objects_find(struct objects *objects, const struct wait_facts *facts,
			    uint64_t wait_ns, struct wait_class *class);
/* The lock that begins at the facts' word, and was passed to a function for its kind. */
struct object *objects_find_held_lock(struct objects *objects, const struct wait_facts *facts,
				      const struct lock_kind *kind, uint64_t time_ns);
/* Lets the behaviour of a wait for it decide whether it is a lock, if nothing else does. */
void objects_observe(struct object *object, const struct tally *wait);
/* The same for blame that a holder earned while it was reading from a pipe. */
void objects_observe_reading_holder(struct object *object, uint64_t blame_ns);
/* Settles the name: one without a variable is named by its largest site so far, for good. */
const struct lock_info *objects_name(struct object *object);

/* A sweep drops the objects that have not been kept since the last. */
void objects_keep(struct object *object);
void objects_sweep(struct objects *objects);
