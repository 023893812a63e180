/* Merges words into the locks that they are parts of, and names those. */
#pragma once

#include "resolve/catalog.h"
#include "symbols/kernel.h"

struct object {
	struct lock_info info;	      /* it owns the strings; see objects_name() for the name */
	const struct lock_kind *kind; /* of a user lock */
	GArray *mappings;	      /* of struct lock_mapping, or NULL */

	/* Private. */
	char *noun;
	bool is_kept;
	GHashTable *site_ns;
};

/* What is known of one kind of wait. Any of the pointers may be NULL; the stacks are named. */
struct wait_facts {
	struct word *word;
	const struct raw_stack *user_stack;
	const struct raw_stack *kernel_stack;
	uint32_t flags;
	uint32_t pid;
	bool is_sample;
};

struct objects;

struct objects *objects_create(const struct kernel_symbols *kernel_symbols);
void objects_destroy(struct objects *objects);

/* Whether the wait shows its lock by itself. The others lean on these, so give these first. */
bool objects_is_telling(const struct wait_facts *facts);
/* The lock waited for, and `class`, or NULL if this is no wait. The time helps to name it. */
struct object *objects_find(struct objects *objects, const struct wait_facts *facts,
			    uint64_t wait_ns, struct wait_class *class);
/* Settles the name: one without a variable is named by its largest site so far, for good. */
const struct lock_info *objects_name(struct object *object);

/* A sweep drops the objects that have not been kept since the last. */
void objects_keep(struct object *object);
void objects_sweep(struct objects *objects);
