/* Reads the JavaScript timers of Node's main thread. */
#pragma once

#include "runtimes/node/libuv.h"
#include "runtimes/node/v8_heap.h"

#define MILLISECOND_NS 1000000

/* It starts as zeros. */
struct node_timers {
	uint64_t handle;  /* where V8 keeps the address of processTimers(); 0 until it is found */
	uint64_t base_ms; /* the time from which Node counts, on its own monotonic clock */
	uint32_t
		queue_offset; /* of the queue of timers, in the context of that function's module */
	uint64_t next_search_ns;
};

struct node_timer {
	uint64_t id;
	uint64_t due_ns;
	uint64_t callback; /* a value */
};

/*
 * Appends a struct node_timer for each one that was due by `until_ns`, until there are `most`.
 * Times are on the process's own monotonic clock.
 */
void node_timers_read(struct node_timers *timers, struct libuv *libuv, struct v8_heap heap,
		      uint64_t until_ns, uint32_t most, GArray *overdue);
