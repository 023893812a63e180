/*
 * What is known of the pointers and locks at one place in a Go function, without running it.
 *
 * A pointer is known only in terms of another: a global's address, the stack pointer, or whatever
 * some step first used. That is enough to tell that two are the same.
 */
#pragma once

#include "symbols/go_locks.h"
#include "symbols/go_steps.h"

#define GO_MOST_SLOTS 64

/* The root plus offsets[0]. Each load then reads a word there, and adds the next offset. */
struct go_pointer {
	uint32_t root; /* 0 if it is unknown */
	uint32_t loads;
	uint32_t offsets[GO_MOST_LOADS + 1];
};

struct go_pointers {
	struct go_pointer registers[GO_REGISTERS];
	uint32_t slot_count;
	struct go_slot {
		uint32_t offset; /* from the stack pointer at the function's entry */
		struct go_pointer pointer;
	} slots[GO_MOST_SLOTS];

	/* The locks that it holds whichever way it came, in the order of their taking. */
	uint32_t hold_count;
	struct go_hold {
		struct go_pointer lock;
		const struct go_step *step;
	} holds[GO_MOST_HELD];
	/* Whether it may have unlocked one that it did not hold, and which. */
	bool has_released;
	struct go_pointer released;
};

/* Applies one step, whose index in its function makes the roots that it needs. */
void go_pointers_step(struct go_pointers *state, const struct go_step *step, uint32_t index);
/* Forgets every hold, and notes that some lock of a caller's may be free. */
void go_pointers_release_all(struct go_pointers *state);
/* Keeps only what is also true of `other`. */
void go_pointers_merge(struct go_pointers *state, const struct go_pointers *other);

/* Returns the function that an indirect call goes to, or 0. */
uint64_t go_pointers_callee(const struct go_pointers *state, const struct go_step *step);
/* Says how to find a pointer from the frame alone, since a call keeps no register. */
struct go_path go_pointers_path(const struct go_pointers *state, struct go_pointer pointer);
