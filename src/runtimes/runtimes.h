/*
 * The list of all runtimes, and what they say together of a user stack and of a wait. Only the
 * reader's thread may call these functions, as they share a cache.
 */
#pragma once

#include "runtimes/runtime.h"

/* All the runtimes, in the order in which they are to be asked, up to a NULL. */
extern const struct runtime *const runtimes[];

#define FOR_EACH_RUNTIME(runtime)                                                                  \
	for (const struct runtime *const *each = runtimes, *(runtime); ((runtime) = *each); each++)

/*
 * Returns what a stack waits for. `frames` is of struct frame, leaf first. Some nameless frames get
 * names, and those that are not the program's own are marked as plumbing.
 */
struct wait_class runtimes_read_stack(struct space *space, GArray *frames);
/* Corrects a stack's class by what only the wait shows. */
struct wait_class runtimes_refine(struct wait_class class, const struct wait_scene *scene);
/* Of const char *: the types that user locks can have, some of them more than once. */
GPtrArray *runtimes_list_types(void);
