/* Tells from a thread's stack whether it runs an event loop, and where in that it is. */
#pragma once

#include <stddef.h>

#include "profile/frame.h"

enum loop_place {
	LOOP_PLACE_NONE,
	LOOP_PLACE_POLL,     /* it waits for events */
	LOOP_PLACE_CALLBACK, /* it does anything else, or its stack does not tell */
	LOOP_PLACE_NESTED, /* a callback runs a loop of its own, as one that waits for a child does
			    */
};

/* `frames` is leaf first. */
enum loop_place event_loop_find_place(const struct frame *frames, size_t depth);
