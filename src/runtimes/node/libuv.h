/*
 * Reads libuv's thread pool and its default loop. Both are in static variables, which a stripped
 * library does not name, so they are recognised by what they hold.
 */
#pragma once

#include "symbols/symbols.h"
#include "target/remote.h"

struct libuv {
	struct space *space;
	/* The pool's variables are somewhere in this range. */
	uint64_t statics;
	uint64_t statics_bytes;
	uint64_t default_loop; /* 0 until it is found */
};

struct libuv_request {
	uint64_t address;
	uint64_t loop;
	/* The function that has queued it, such as "uv_fs_stat". It lasts for ever. */
	const char *function;
	uint64_t work; /* with uv_queue_work(), the function to run; else 0 */
	/* Lookups of names have a queue of their own, and may use only half of the threads. */
	bool is_lookup;
};

/* Returns false if the process has no libuv, or one whose variables cannot be found. */
bool libuv_open(struct space *space, struct libuv *libuv);

/*
 * Appends a struct libuv_request for each one that waits for a thread, until there are `most`.
 * Returns how many wait in all, which is an estimate if that is more.
 */
uint64_t libuv_read_queue(const struct libuv *libuv, struct remote *memory, uint32_t most,
			  GArray *requests);
/* Appends each of the pool's threads, as a pthread_t in a uint64_t. */
void libuv_read_threads(const struct libuv *libuv, struct remote *memory, GArray *threads);
/* Returns the default loop's uv_timer_t that has this callback, or 0. */
uint64_t libuv_find_timer(struct libuv *libuv, struct remote *memory, uint64_t callback);
