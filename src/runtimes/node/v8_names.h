/* Names JavaScript functions, each from its SharedFunctionInfo. */
#pragma once

#include "runtimes/node/v8_heap.h"

/* A cache of the names, and of where the lines of scripts begin. */
struct v8_names;

struct v8_names *v8_names_create(void);
void v8_names_destroy(struct v8_names *names);

/*
 * Returns the function's frame, with the line on which the function begins. It is "[unknown]" if
 * `shared` is no longer a function's. The strings last until the next call.
 */
struct frame v8_names_frame(struct v8_names *names, struct v8_heap heap, uint64_t shared);
