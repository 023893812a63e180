/*
 * A Go function's code as a list of steps, each with what it does to pointers and to the locks of
 * package sync. Addresses are those of the ELF file.
 */
#pragma once

#include "symbols/arch.h"
#include "symbols/go_moves.h"
#include "symbols/module.h"

enum go_action {
	GO_NO_ACTION,
	GO_LOCKS,
	GO_UNLOCKS,
};

struct go_step {
	uint64_t address;
	enum operation operation;
	uint64_t target;       /* of a direct call or a jump */
	uint64_t variable;     /* see struct instruction */
	struct go_moves moves; /* offsets from the stack pointer are from its value at the entry */
	bool spoils_all;       /* the registers, as most calls do */

	/*
	 * The lock is a call's first argument. Where the method is inlined, the action is that of
	 * its atomic instruction, which uses the word at `word_offset` in the lock.
	 */
	enum go_action action;
	bool is_shared;
	uint8_t word_offset;
	uint64_t call;	   /* with an action: the method's call, or that of its slow path */
	bool is_slow_lock; /* this call waits for the lock of the last GO_LOCKS */
};

/*
 * Returns the steps of the function that has this address, to unref. There are none if it cannot be
 * decoded.
 */
GArray *go_steps_decode(struct module *module, uint64_t address);
/* Returns the index of the step that has this address, or the count of steps. */
guint go_steps_find(const GArray *steps, uint64_t address);
