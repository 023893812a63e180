/*
 * Which locks of package sync a Go function holds at a place, and where its frame has pointers to
 * them. This is worked out from its code alone. In doubt, a lock is left out.
 */
#pragma once

#include "symbols/symbols.h"

#define GO_MOST_LOADS 3
#define GO_MOST_HELD 8

/* The start plus offsets[0]. Each load then reads a word there, and adds the next offset. */
struct go_path {
	enum {
		GO_FROM_NOWHERE, /* the pointer is lost */
		GO_FROM_PROGRAM, /* from what is added to the file's addresses */
		GO_FROM_FRAME,	 /* from the stack pointer at the function's entry */
	} start;
	uint32_t loads;
	int32_t offsets[GO_MOST_LOADS + 2];
};

struct go_held {
	/* Whether it may have unlocked a lock that a caller took, and which. */
	bool has_released;
	struct go_path released;
	uint32_t count;
	struct go_held_lock {
		struct go_path path;
		bool is_shared;
		uint64_t call; /* the address in the file at which it was taken */
	} locks[];
};

/* It keeps all that it has worked out. */
struct go_locks;

/* The space must be a Go program's, and must outlast the result. */
struct go_locks *go_locks_create(struct space *space);
void go_locks_destroy(struct go_locks *locks);

/*
 * The first answer for a place may take milliseconds. This allows so much time for such answers,
 * after which a new place gives NULL. At first there is none.
 */
void go_locks_allow(struct go_locks *locks, int64_t time_us);
/*
 * Tells what is held while the instruction at this address in the file is under way. A Lock holds
 * nothing yet, and an Unlock nothing any more.
 */
const struct go_held *go_locks_held_at(struct go_locks *locks, uint64_t address);
/* The same, but NULL as well if the function locks nothing, which is quicker to tell. */
const struct go_held *go_locks_taken_at(struct go_locks *locks, uint64_t address);
