/*
 * Picks the few frames of a stack that say where in a program something happened. The results point
 * into the stack's profile.
 */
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

/*
 * The origin is the one frame that a flat profile charges, or NULL if the stack is unknown. For a
 * wait or a hold, it is the function that took or released the lock. For time on the CPU it is the
 * function that ran, and for time off it, the program's function that blocked.
 */
const struct frame *origin_of_wait(const struct stack *stack, enum layer layer);
const struct frame *origin_of_time(const struct stack *stack, bool on_cpu);
