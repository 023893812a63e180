/* Short names for functions and locks. All results are to be freed, and are still untrusted. */
#pragma once

#include "profile/profile.h"

/* Without return type, template arguments, parameters and hash. What does not parse is kept. */
char *name_shorten(const char *function);
/* The function, else module+0xoffset. */
char *name_of_frame(const struct frame *frame, bool shorten);
char *name_of_lock(const struct lock *lock);
