/* Finds asyncio in a process, and reads its futures and tasks, whether of C or of Python. */
#pragma once

#include "runtimes/cpython/cpython_objects.h"

struct asyncio {
	struct heap heap;
	uint64_t interpreter;
	uint64_t modules;      /* sys.modules */
	uint64_t module_count; /* when it was last searched in vain */
	uint64_t weak_tasks;   /* a set of weak references; 0 until asyncio is found */
	bool is_unreadable;

	/* These are offsets in a C future or task, or 0 if the program has none. */
	uint32_t future_state;
	uint32_t task_waiter;
	/* From 3.14, each thread's state has a list of C tasks. 0 until it has been found. */
	uint32_t state_tasks;
};

/* Returns whether the program has imported an asyncio that can be read. */
bool asyncio_find(struct asyncio *asyncio);
/* Appends the tasks in the list of a thread's state. Returns false if that broke off. */
bool asyncio_tasks_of_thread(struct asyncio *asyncio, uint64_t state, GArray *tasks);

bool future_is_task(struct asyncio *asyncio, uint64_t object);
/* False for what is no future. */
bool future_is_pending(struct asyncio *asyncio, uint64_t future);
bool future_is_done(struct asyncio *asyncio, uint64_t future);
uint64_t future_loop(struct asyncio *asyncio, uint64_t future);
/* Returns the first callback of a C future, or 0. */
uint64_t future_callback(struct asyncio *asyncio, uint64_t future);
uint64_t future_coroutine_of_task(struct asyncio *asyncio, uint64_t task);
/* Returns the future that a task waits for, or 0. */
uint64_t future_awaited_by_task(struct asyncio *asyncio, uint64_t task);
