/* Which frames of a user stack are the program's own, and so worth naming in a summary. */
#pragma once

#include "profile/profile.h"

enum role {
	ROLE_SYSTEM,  /* libc, and the insides of locks */
	ROLE_RUNTIME, /* an interpreter, a virtual machine or a standard library */
	ROLE_PROGRAM,
};

/*
 * `function` is short and bare, or NULL. `is_at_lock` says that no frame of the program's lies
 * between this one and the lock.
 */
enum role role_of_frame(const char *module, const char *function, bool is_at_lock);

/* A runtime's frames are plumbing, unless the stack has none of the program's. */
void roles_mark_plumbing(const enum role *roles, struct frame *frames, size_t count);
