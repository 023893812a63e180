/* Reads the frames of coroutines and threads, with their variables and their stacks of values. */
#pragma once

#include "runtimes/cpython/cpython_objects.h"

struct python_frame {
	uint64_t address;
	struct script_frame script;
	uint64_t variables; /* the address of the first */
	uint64_t values;    /* that of its stack of values, which follows them */
	uint32_t value_count;
	/* A running frame does not record its count, so all of its room is given, stale or not. */
	bool is_running;
};

/* A chain of calls or awaits has this many frames at most. */
#define MOST_PYTHON_FRAMES 128

/* Reads the frame of a coroutine or generator. Returns false for anything else, or a spent one. */
bool frames_of_coroutine(struct heap *heap, uint64_t coroutine, struct python_frame *frame);
/* Appends the frames of a coroutine and all that it awaits, leaf first. False if they are cut. */
bool frames_of_awaits(struct heap *heap, uint64_t coroutine, GArray *frames);
/* Appends a thread's frames, leaf first. Only `address` and `script` are set. */
void frames_of_thread(struct heap *heap, uint64_t state, GArray *frames);
/* Sets the rest of a frame that frames_of_thread() gave. */
void frame_complete(struct heap *heap, struct python_frame *frame);
/* Returns a frame at the first line of a Python function or method; its code is 0 for others. */
struct script_frame frame_at_start(struct heap *heap, uint64_t callable);

/* Whether it runs a function of this name, without its class. */
bool frame_is_named(struct heap *heap, const struct python_frame *frame, const char *name);
/* Whether `function` is a Python function of this name. */
bool function_is_named(struct heap *heap, uint64_t function, const char *name);
/* Returns the object in a slot among the variables or values, or 0. */
uint64_t frame_slot(struct heap *heap, uint64_t slots, uint32_t index);
uint32_t frame_count_variables(const struct python_frame *frame);
/* Returns a variable's value. None gives 0. */
uint64_t frame_variable(struct heap *heap, const struct python_frame *frame, const char *name);
/* Returns the manager of an `async with`, if the value with this index is its __aexit__. */
uint64_t frame_manager_at(struct heap *heap, const struct python_frame *frame, uint32_t index);
/* Whether a variable, a global or an attribute of self that the function names is the object. */
bool frame_refers_to(struct heap *heap, const struct python_frame *frame, uint64_t object);
/* Whether an `await x.method()` comes before the frame's position in its code. */
bool frame_is_past_await_of(struct heap *heap, const struct python_frame *frame,
			    const char *method);
