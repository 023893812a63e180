/* The few frames of a stack that say where in a program something happened. */
#pragma once

#include "profile/profile.h"

#define CALLERS_LIMIT 4

/* Innermost first. There are none only if the stack is unknown. */
struct callers {
	const struct frame *frames[CALLERS_LIMIT];
	uint32_t count;
};

/* Who took a lock: for a kernel lock, its caller in the kernel; then the program's functions. */
struct callers callers_of_lock(const struct stack *stack, enum layer layer);
/* What a thread was doing: the same, but with the library function that the program called. */
struct callers callers_of_activity(const struct stack *stack, enum layer layer);
/* The short names of at most `limit` of them, as in "fsync < cache_flush". To be freed. */
char *callers_join(const struct callers *callers, uint32_t limit);
/* The one whose line a reader wants: the first in the program; or NULL. */
const struct frame *callers_own_frame(const struct callers *callers);
