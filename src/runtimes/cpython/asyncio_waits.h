/* Tells what a suspended task waits for, and which locks tasks hold. */
#pragma once

#include "runtimes/cpython/asyncio_futures.h"
#include "runtimes/cpython/cpython_frames.h"

/* A task as it was read. */
struct chain {
	struct task task;
	GArray *frames;	   /* of struct python_frame, as in its stack */
	uint64_t future;   /* that it awaits, or 0 */
	uint64_t timer;	   /* that ends its sleep, or 0 */
	uint64_t given_up; /* the lock of the Condition that it waits in, or 0 */
	uint64_t entering; /* the lock or semaphore that it is acquiring, or 0 */
};

extern const struct lock_kind asyncio_lock_kind;
extern const struct lock_kind asyncio_semaphore_kind;

/* Given the task's id, stack, frames and future, this sets the rest. */
void asyncio_read_wait(struct asyncio *asyncio, struct chain *chain);
/*
 * Appends a struct task_hold for each holder of what the chains wait for. It also sets has_timeout
 * under timeout(), and makes locks of the semaphores whose holders can be found.
 */
void asyncio_find_holds(struct asyncio *asyncio, GArray *chains, bool has_all_tasks, GArray *holds);
