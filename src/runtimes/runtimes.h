/* Asks all the runtimes what a user stack says about the lock that it waits for. */
#pragma once

#include "runtimes/runtime.h"

/* All the runtimes, in the order in which they are to be asked, up to a NULL. */
extern const struct runtime *const runtimes[];

#define FOR_EACH_RUNTIME(runtime)                                                                  \
	for (const struct runtime *const *each = runtimes, *(runtime); ((runtime) = *each); each++)

/* `frames` is of struct frame, leaf first. It is completed, and its plumbing is marked. */
struct wait_class runtimes_read_stack(struct space *space, GArray *frames);
/* Corrects a stack's class by what only the wait shows. */
struct wait_class runtimes_refine(struct wait_class class, const struct wait_scene *scene);
/* Of const char *: the types that user locks can have, some of them more than once. */
GPtrArray *runtimes_list_types(void);
