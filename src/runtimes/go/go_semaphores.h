/*
 * The runtime's table of semaphores, in which every goroutine that waits for a mutex is queued. It
 * is small however many goroutines there are, so it can be read many times a second. The program
 * runs on meanwhile: what does not fit together is passed over, and every walk is bounded.
 */
#pragma once

#include "symbols/symbols.h"
#include "target/remote.h"

struct go_semaphores {
	uint64_t table;	      /* runtime.semtable, or 0 if it was not found */
	uint32_t extra_bytes; /* by which a sudog's `elem` is longer than a pointer */
};

struct go_waiter {
	uint64_t entry; /* its sudog */
	uint64_t task;	/* its goroutine; 0 ends a queue */
};

/* The waiters of one semaphore, which may also be that of a WaitGroup or of a file. */
struct go_queue {
	uint64_t semaphore;
	struct go_waiter head;
	uint32_t
		ticket; /* a random number, which is drawn anew whenever the queue has been empty */
	uint32_t length; /* too high, if it shares its bucket with another long queue */
};

struct go_semaphores go_semaphores_find(struct space *space, uint32_t version);
/* Returns an array of struct go_queue, to unref. */
GArray *go_semaphores_list(struct go_semaphores semaphores, struct remote *memory);
struct go_waiter go_semaphores_next(struct go_semaphores semaphores, struct remote *memory,
				    struct go_waiter waiter);
