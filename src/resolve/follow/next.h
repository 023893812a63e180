/* Each of these adds the steps after one step, for one way of waiting. */
#pragma once

#include "resolve/follow/walk.h"

/* The step waits for a lock, or for a thread's end. */
void next_after_lock(struct walk *walk, const struct walk_step *step);
/* It waits on pipes or connections. */
void next_after_channel(struct walk *walk, const struct walk_step *step);
void next_after_child(struct walk *walk, const struct walk_step *step);

/* Returns whether a Unix connection, which keeps no times, has a request at its other end. */
bool next_is_awaited(struct walk *walk, const struct peer *client,
		     const struct channel *connection);
