/* Asks all the runtimes what a user stack says about the lock that it waits for. */
#pragma once

#include "runtimes/runtime.h"

/* `frames` is of struct frame, leaf first. It is completed, and its plumbing is marked. */
struct wait_class runtimes_read_stack(struct space *space, GArray *frames);
/* Corrects a stack's class by what only the wait shows. */
struct wait_class runtimes_refine(struct wait_class class, const struct wait_scene *scene);
/* What programmers call the lock in this variable, or NULL. */
const char *runtimes_lock_name(const char *variable);
/* These call the runtimes' members of the same names. */
char *runtimes_read_name(struct announced_lock lock);
void runtimes_tell_of_program(struct space *space, uint64_t program, struct informer informer);
void runtimes_tell_of_sleep(struct space *space, const struct thread_snapshot *sleeper,
			    struct informer informer);
struct vm *runtimes_open_vm(struct space *space);
/* What cannot be seen in a process that has a thread of this name, or NULL. */
const char *runtimes_find_hidden(const char *thread_name);
/* Of const char *: the types that user locks can have, some of them more than once. */
GPtrArray *runtimes_list_types(void);
