/* Where a Go program waits for its mutexes, and which goroutines are waiting there now. */
#pragma once

#include "bpf/abi.h"
#include "runtimes/go/go_semaphores.h"
#include "runtimes/tasks.h"
#include "symbols/symbols.h"

/* "Go 1.19 to 1.27". The probes rely on which registers a call has its arguments in. */
extern const char go_sync_versions[];
/* Whether this result of go_code_version() is one of them. */
bool go_sync_knows(uint32_t version);

struct go_sync;

/*
 * Finds the points to probe. Returns NULL unless the program is Go's, and of one of those versions.
 */
struct go_sync *go_sync_find(struct space *space);
void go_sync_destroy(struct go_sync *sync);
/* Returns an array of struct probe_point, which is empty for a program without package sync. */
const GArray *go_sync_points(const struct go_sync *sync);

typedef void (*parked_handler)(void *context, const struct parked_task *parked);

/* Returns a copy with no points, which any one thread may use and destroy. */
struct go_sync *go_sync_copy(const struct go_sync *sync);
struct go_semaphores go_sync_semaphores(const struct go_sync *sync);

/* Fills in all but `task`, and returns true, if that goroutine is waiting for a mutex. */
bool go_sync_read_parked(const struct go_sync *sync, struct remote *memory,
			 struct parked_task *parked);
/*
 * Returns a hash of the top of a parked goroutine's stack. A Mutex's waiter keeps there the time at
 * which it began, so this tells one wait from the next.
 */
uint64_t go_sync_mark_of_wait(struct remote *memory, uint64_t task);
/* Returns how many wait for a Mutex, with one that has been woken and has yet to run. */
uint32_t go_sync_count_waiters(struct remote *memory, uint64_t mutex);

#define GO_MOST_LISTED 4096

/*
 * Calls `handle` for each goroutine that waits for a mutex now. Returns false, and calls it for
 * none, if there may be more than GO_MOST_LISTED.
 */
bool go_sync_list_parked(const struct go_sync *sync, struct space *space, parked_handler handle,
			 void *context);
/*
 * Whether the lock at this address is now in a state that keeps out a waiter with these flags. It
 * is not if that waiter, or one ahead of it, has been woken and only lacks a thread to run on.
 */
bool go_sync_keeps_out(struct remote *memory, uint64_t address, uint32_t flags);
