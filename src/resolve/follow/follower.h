/*
 * Follows the targets' waits to their cause, at as many censuses as it can afford. It writes the
 * rows of profile/steps.h, and the deadlocks that go through other processes, pipes or sockets.
 */
#pragma once

#include "resolve/hangs/owners.h"

struct follower;

/* `capture` may be NULL, and then nothing is followed. */
struct follower *follower_create(struct capture *capture, const struct trace_options *options);
void follower_destroy(struct follower *follower);

/* The scan must have a census. `stuck` is what owners_find() gave for it. */
void follower_walk(struct follower *follower, struct resolver *resolver, const struct scan *scan,
		   const GArray *stuck);
