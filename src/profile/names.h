/*
 * Makes short names for functions and locks. The caller frees each result, which is still
 * untrusted.
 */
#pragma once

#include "profile/profile.h"

/* Drops the return type, template arguments, parameters and hash. What does not parse is kept. */
char *name_shorten(const char *function);
/* Gives the function's name, or else module+0xoffset. */
char *name_of_frame(const struct frame *frame, bool shorten);
/* Comes before the line that tells a lock from a namesake: "mutex in serve at shop.c:41". */
#define BEFORE_LINE " at "
char *name_of_lock(const struct lock *lock);
/* For a table's column: "condvar?" if only its behaviour shows that it is a lock. */
char *name_of_type(const char *type, bool inferred);
#define INFERRED_LEGEND "? marks a lock inferred from how threads wait for it, not known by name."

/*
 * For --as-lock: the innermost frame that one of the texts names or, if that is a library's, the
 * one that called it; else NULL. A text names a frame if it is a part of its function, or its
 * module+0xoffset. `used`, unless NULL, is set for each text that names any.
 */
char *name_of_match(const GPtrArray *texts, const struct frame *const *frames, size_t depth,
		    bool *used);
