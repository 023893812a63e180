/* Restores the frames of functions that ended in a jump, and so left nothing on the stack. */
#pragma once

#include "symbols/space.h"

#define MAX_HIDDEN_FRAMES 4

struct hidden_frames {
	size_t count;
	struct hidden_frame {
		struct module *module;
		uint64_t address;    /* of the jump; or, if `is_entry`, of the function */
		bool is_entry;	     /* which of its jumps was taken is not known */
	} frames[MAX_HIDDEN_FRAMES]; /* outermost first */
};

/* The functions that certainly ran between two neighbouring frames. */
struct hidden_frames tail_calls_between(struct space *space, const struct code_address *caller,
					const struct code_address *callee);
