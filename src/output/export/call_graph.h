/* Stacks as a graph of callers and callees. Each path ends in its lock, or its reason to block. */
#pragma once

#include "output/samples.h"

struct call_cost {
	uint64_t time_ns;
	uint64_t count;
	guint last_sample; /* private: a recursive stack counts once */
};

struct call_node {
	uint32_t id;	    /* from 1, in the order of `nodes` */
	char *name;	    /* untrusted, like the other strings */
	const char *module; /* these two may be NULL */
	const char *file;
	const struct report_lock *entry; /* if it is a lock */
	bool is_reason;
	struct call_cost total;
	GPtrArray *edges; /* of struct call_edge */
};

struct call_edge {
	const struct call_node *caller;
	const struct call_node *callee; /* NULL: time in the caller itself */
	uint32_t line;			/* in the caller, or 0 */
	struct call_cost cost;
};

struct call_graph_options {
	bool holders;
	bool whole_names;
	/*
	 * For programs: every frame, an edge for each line, and a node for each level of a
	 * recursion (f, f'2), so that what enters a node equals what leaves it.
	 */
	bool exact;
	bool all_frames; /* else, unless exact, only those that the text report would show */
};

struct call_graph {
	GPtrArray *nodes; /* of struct call_node */
	struct call_cost total;

	/* Private. */
	struct call_graph_options options;
	GHashTable *by_key;
	GHashTable *by_frame;
	GHashTable *edges;
};

struct call_graph *call_graph_create(const struct report *report,
				     struct call_graph_options options);
void call_graph_destroy(struct call_graph *graph);
typedef struct call_graph call_graph_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(call_graph_t, call_graph_destroy)

/* The node of a frame's function. It is added, without cost, if it is new. */
struct call_node *call_graph_function(struct call_graph *graph, const struct frame *frame);
