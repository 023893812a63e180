/*
 * A pool is known by its behaviour: the threads that wait for it are woken by one another, from
 * another function than the one that they wait in. So something is taken, and later given back.
 */
#pragma once

#include "analysis/judge/sleeps.h"

/* Sets `pool` in each place that is one of a pool's. */
void pools_find(struct sleeps *sleeps);

/* A sighting of a thread that has a slot. */
struct slot {
	const struct census_row *row;
	uint32_t holder; /* the index of the frame that has taken it, and will give it back */
};

/* Returns an array of struct slot, for the pool that has these places. The caller unrefs it. */
GArray *pools_find_slots(const struct sleeps *sleeps, const GPtrArray *places);

/*
 * Returns how many threads end the waits of these places without waiting there themselves, if those
 * are never short of work; and else 0.
 */
uint32_t pools_count_busy_workers(const struct sleeps *sleeps, const GPtrArray *places);
