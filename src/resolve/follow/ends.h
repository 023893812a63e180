/*
 * Finds the processes at the other end of a pipe or a connection. The kernel has no way from a
 * socket to its process, so they are searched for, and what a search has found is remembered.
 */
#pragma once

#include "resolve/catalog/census.h"

struct ends;

struct ends *ends_create(struct capture *capture);
void ends_destroy(struct ends *ends);

/* Forgets the state of all channels, and allows a little more time for searching. */
void ends_begin_walk(struct ends *ends, uint64_t now_ns);

struct found_ends {
	/*
	 * Of struct channel, for the caller to unref: one for each process that has the other end.
	 * A connection that has not been accepted has its listeners.
	 */
	GArray *channels;
	/* If there are none, this says why. LINK_START is no answer, as it may have just closed. */
	enum link end;
	uint32_t large_pid; /* with LINK_TOO_LARGE */
};

struct found_ends ends_find(struct ends *ends, const struct channel *own, bool is_writing);
/* The CPU time that it has taken since the walk began. */
uint64_t ends_cost_ns(const struct ends *ends);
