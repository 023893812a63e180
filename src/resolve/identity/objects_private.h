/* What objects.c shares with kernel_objects.c and user_objects.c. */
#pragma once

#include "resolve/identity/objects.h"

struct objects {
	const struct kernel_symbols *kernel_symbols;
	const struct places *places;
	GHashTable *by_key;
	GHashTable *by_kernel_site; /* the largest kernel lock of a type, in a process, at a site */
};

struct object *objects_add(struct objects *objects, const char *key, struct lock_info info,
			   const char *noun);
/* Counts a wait towards the name of an object that has none yet. */
void objects_count_site(struct object *object, const char *site, uint64_t wait_ns);
/* A weighted majority vote: what has more than half of the time ends in the lead. */
void objects_vote(struct vote *vote, struct object *object, uint64_t wait_ns);

struct object *objects_find_kernel_lock(struct objects *objects, const struct wait_facts *facts,
					uint64_t wait_ns);
/* Refines `class`. NULL if the wait turns out to be none. */
struct object *objects_find_user_lock(struct objects *objects, const struct wait_facts *facts,
				      uint64_t wait_ns, struct wait_class *class);
