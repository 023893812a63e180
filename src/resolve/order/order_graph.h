/*
 * The orders in which locks have been taken, and the cycles among them that could deadlock.
 *
 * Such a cycle has an edge from each lock to the next, which some thread asked for while it held
 * the first. All those threads must be able to get so far at once, so no two of them may hold one
 * lock, unless both only read. And each must block the one before it, so no lock may be only read
 * both where it is asked for and where it is held.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi.h"

struct order_step {
	uint64_t thread;
	struct ordered_lock held;
	struct ordered_lock taken;
};

/* Each step takes the lock that the next one holds. */
typedef void (*cycle_handler)(void *context, const struct order_step *steps, size_t count);

struct order_graph;

struct order_graph *order_graph_create(void);
void order_graph_destroy(struct order_graph *graph);

/* Hands over a shortest cycle for each edge that is new, and closes one. */
void order_graph_add(struct order_graph *graph, const struct order_record *record,
		     cycle_handler handle, void *context);
void order_graph_renew(struct order_graph *graph, const struct renewal_record *record);
void order_graph_visit(const struct order_graph *graph,
		       void (*visit)(void *context, const struct order_step *step), void *context);
/* Whether it has left out edges, or given up a search, for their number. */
bool order_graph_is_cut(const struct order_graph *graph);
