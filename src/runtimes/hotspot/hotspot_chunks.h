/* The stacks of virtual threads. */
#pragma once

#include "runtimes/hotspot/hotspot_heap.h"

struct chunk_walker {
	/* Private. */
	struct java_heap *heap;
	GHashTable *codes;
	GArray *labels;
	uint64_t chunk_header_bytes;
};

struct chunk_walker chunk_walker_create(struct java_heap *heap);
void chunk_walker_clear(struct chunk_walker *walker);

/*
 * Sets the task's stack, which is NULL if it cannot be read, and its mark. `carrier` is the
 * JavaThread that the virtual thread pins, or 0 if it is unmounted.
 */
void chunk_walker_read_stack(struct chunk_walker *walker, struct task_list *list, uint64_t thread,
			     uint64_t carrier, struct task *task);
/* Whether the JVM has unmounted the thread at a monitor, as it can from 24. */
bool chunk_walker_is_preempted(struct chunk_walker *walker, uint64_t thread);
/* Appends the objects that an unmounted virtual thread has locked with no monitor. */
void chunk_walker_list_locks(struct chunk_walker *walker, uint64_t thread, GArray *objects);
