/* What the frames of a user stack say about the lock that it waits for. */
#pragma once

#include "locks/kinds.h"
#include "profile/profile.h"

struct wait_class {
	enum kind kind;
	enum access access;
	bool retaken; /* a mutex, on the way out of a condition variable's wait */
	bool is_leaf_unnamed;
};

/* Also marks the frames that are plumbing. */
struct wait_class user_frames_read(struct frame *frames, size_t count);

/* Corrects the verdict by what only the futex call shows. `flags` are those of a wait. */
struct wait_class user_frames_refine(struct wait_class verdict, uint32_t flags);

/* The kind of a word that lies in the variable of this name, where that overrules the stack. */
enum kind user_frames_kind_in(const char *variable, enum kind kind);
/* What programmers call the lock in this variable of libc's, or NULL. */
const char *user_frames_lock_name(const char *variable);
/* For a wait whose address is unknown, in an interpreter that may have no symbols. */
bool user_frames_wait_for_gil(const struct frame *frames, size_t count, enum kind kind);
