/* Where a Go program waits for its mutexes, and which goroutines are waiting there now. */
#pragma once

#include "bpf/abi.h"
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

/*
 * Calls `handle` for each goroutine that waits for a mutex now. Returns false if there were too
 * many to look at in time.
 */
bool go_sync_list_parked(const struct go_sync *sync, struct space *space, parked_handler handle,
			 void *context);
/*
 * Whether the lock at this address is now in a state that keeps out a waiter with these flags. It
 * is not if that waiter, or one ahead of it, has been woken and only lacks a thread to run on.
 */
bool go_sync_keeps_out(struct remote *memory, uint64_t address, uint32_t flags);
