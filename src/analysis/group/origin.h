/* The one frame that a flat profile charges. NULL if the stack is unknown. */
#pragma once

#include "profile/profile.h"

/* The function that took, or released, the lock. */
const struct frame *origin_of_wait(const struct stack *stack, enum layer layer);
/* On the CPU, the function that ran; off it, the program's function that blocked. */
const struct frame *origin_of_time(const struct stack *stack, bool on_cpu);
