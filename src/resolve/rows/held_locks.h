/* Turns what the probes on lock calls have seen into timed holds and inversions. */
#pragma once

#include "resolve/order/order_graph.h"
#include "resolve/rows/resolver.h"

/*
 * Returns the lock of a timed hold, or NULL. Do this for a whole batch before adding any of it, as
 * a lock is named after the place with the most time.
 */
struct object *held_locks_find(struct resolver *resolver, const struct tally *tally);
/* Adds the hold to the profile. With a NULL `object`, it is counted as lost. */
void held_locks_add_hold(struct resolver *resolver, struct object *object,
			 const struct tally *tally);

/* A cycle_handler, whose context is the resolver. */
void held_locks_add_cycle(void *resolver, const struct order_step *steps, size_t count);
/* For order_graph_visit(): a cycle may be closed long after its other edges were seen. */
void held_locks_keep_ids(void *catalog, const struct order_step *step);
