/*
 * Answers the kernel side's questions about places, which are the user stacks at which threads wait
 * (bpf/stacks/place.h). An answer says how to treat a wait there, and which queue it joins. Queues
 * that turn out to be one lock's are merged, and their places are answered again.
 */
#pragma once

#include "resolve/catalog/catalog.h"

/* It owns none of these. */
struct places {
	struct catalog *catalog;
	const GPtrArray *as_lock; /* of char *, or NULL */
};

/* Says what a wait at this user stack is. An answer that was given before stands. */
void places_answer(const struct places *places, struct raw_stack *stack, uint32_t wait_flags);
/* A release with this stack has woken a thread in this queue, or a yield has led into it. */
void places_add_handover(const struct places *places, struct raw_stack *stack, uint64_t queue_id);
/* The queue that stands for all that have been merged with this one. NULL if there is none. */
struct queue *places_queue(const struct places *places, uint64_t queue_id);
/* The name of the function that --as-lock makes a lock of here, to be freed; or NULL. */
char *places_asked_lock(const struct places *places, const struct raw_stack *stack,
			const struct lock_kind *kind);
