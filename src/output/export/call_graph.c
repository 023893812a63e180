/*
 * Walks each sample from its root to its leaf, and charges every node and edge on the way. Each
 * remembers the last sample that charged it, so a recursive stack counts once.
 */
#include "output/export/call_graph.h"

#include "analysis/callers.h"
#include "profile/names.h"

static void node_destroy(void *data)
{
	struct call_node *node = data;

	g_free(node->name);
	g_ptr_array_unref(node->edges);
	g_free(node);
}

static guint hash_edge(const void *data)
{
	const struct call_edge *edge = data;

	return (edge->caller->id * 65599 + (edge->callee ? edge->callee->id : 0)) * 31 + edge->line;
}

static gboolean edges_equal(const void *left, const void *right)
{
	const struct call_edge *a = left, *b = right;

	return a->caller == b->caller && a->callee == b->callee && a->line == b->line;
}

/* The strings of a profile are interned, so their addresses tell them apart. */
static struct call_node *find_node(struct call_graph *graph, struct call_node like)
{
	g_autofree char *key =
		g_strdup_printf("%p %p %p %d %s", (void *)like.module, (void *)like.file,
				(void *)like.entry, like.is_reason, like.name);
	struct call_node *node = g_hash_table_lookup(graph->by_key, key);

	if (node)
		return node;
	node = g_memdup2(&like, sizeof(like));
	node->id = graph->nodes->len + 1;
	node->name = g_strdup(like.name);
	node->edges = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(graph->nodes, node);
	g_hash_table_insert(graph->by_key, g_steal_pointer(&key), node);
	return node;
}

struct call_node *call_graph_function(struct call_graph *graph, const struct frame *frame)
{
	struct call_node *node = g_hash_table_lookup(graph->by_frame, frame);

	if (node)
		return node;

	g_autofree char *name = name_of_frame(frame, !graph->options.whole_names);

	node = find_node(
		graph,
		(struct call_node){ .name = name, .module = frame->module, .file = frame->file });
	g_hash_table_insert(graph->by_frame, (void *)frame, node);
	return node;
}

/* Returns the node for this depth of a recursion. `number` is the sample's, from 1. */
static struct call_node *level_of(struct call_graph *graph, struct call_node *function,
				  guint number)
{
	struct call_node *node = function;

	for (uint32_t level = 2; graph->options.exact && node->total.last_sample == number;
	     level++) {
		g_autofree char *name = g_strdup_printf("%s'%u", function->name, level);

		node = find_node(graph, (struct call_node){ .name = name,
							    .module = function->module,
							    .file = function->file });
	}
	return node;
}

/* Returns the lock or reason that a path ends in. A CPU sample has none: its time is its leaf's. */
static struct call_node *end_of(struct call_graph *graph, const struct sample *sample)
{
	if (!sample->entry) {
		struct call_node reason = { .name = (char *)sample->time->reason,
					    .is_reason = true };

		return time_is_sampled(reason.name) ? NULL : find_node(graph, reason);
	}

	const struct lock *lock = sample->entry->lock;
	g_autofree char *name =
		graph->options.whole_names ? g_strdup(lock->info.name) : name_of_lock(lock);

	return find_node(graph, (struct call_node){ .name = name, .entry = sample->entry });
}

static void charge(struct call_cost *cost, const struct sample *sample, guint number)
{
	if (cost->last_sample == number)
		return;
	cost->last_sample = number;
	cost->time_ns += sample->time_ns;
	cost->count += sample->count;
}

static struct call_cost *edge_cost(struct call_graph *graph, struct call_node *caller,
				   const struct call_node *callee, uint32_t line)
{
	struct call_edge like = { caller, callee, graph->options.exact ? line : 0, { 0 } };
	struct call_edge *edge = g_hash_table_lookup(graph->edges, &like);

	if (!edge) {
		edge = g_memdup2(&like, sizeof(like));
		g_ptr_array_add(caller->edges, edge);
		g_hash_table_add(graph->edges, edge);
	}
	return &edge->cost;
}

static bool is_shown(const struct call_graph *graph, const struct sample *sample,
		     const struct callers *callers, uint32_t index)
{
	const struct frame *frame = sample->stack->frames[index];

	if (graph->options.exact || graph->options.all_frames)
		return true;
	for (uint32_t i = 0; i < callers->count; i++)
		if (callers->frames[i] == frame)
			return true;
	if (!index && (!callers->count || (sample->time && time_is_sampled(sample->time->reason))))
		return true;
	return !frame->plumbing && frame->kind != FRAME_KERNEL;
}

static void add_sample(struct call_graph *graph, const struct sample *sample, guint number)
{
	const struct stack *stack = sample->stack;
	struct callers callers = sample->entry
					 ? callers_of_lock(stack, sample->entry->lock->info.layer)
					 : callers_of_activity(stack, LAYER_USER);
	struct call_node *caller = NULL, *end = end_of(graph, sample);
	uint32_t line = 0;

	charge(&graph->total, sample, number);
	for (uint32_t i = stack->depth; i--;) {
		if (!is_shown(graph, sample, &callers, i))
			continue;

		struct call_node *node =
			level_of(graph, call_graph_function(graph, stack->frames[i]), number);

		charge(&node->total, sample, number);
		if (caller)
			charge(edge_cost(graph, caller, node, line), sample, number);
		caller = node;
		line = stack->frames[i]->line;
	}
	if (caller)
		charge(edge_cost(graph, caller, end, line), sample, number);
	if (end) {
		charge(&end->total, sample, number);
		charge(edge_cost(graph, end, NULL, 0), sample, number);
	}
}

struct call_graph *call_graph_create(const struct report *report, struct call_graph_options options)
{
	g_autoptr(GArray) samples = samples_of(report, options.holders);
	struct call_graph *graph = g_new(struct call_graph, 1);

	*graph = (struct call_graph){
		.nodes = g_ptr_array_new_with_free_func(node_destroy),
		.options = options,
		.by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.by_frame = g_hash_table_new(NULL, NULL),
		.edges = g_hash_table_new(hash_edge, edges_equal),
	};
	for (guint i = 0; i < samples->len; i++)
		add_sample(graph, sample_at(samples, i), i + 1);
	return graph;
}

void call_graph_destroy(struct call_graph *graph)
{
	g_hash_table_unref(graph->by_key);
	g_hash_table_unref(graph->by_frame);
	g_hash_table_unref(graph->edges);
	g_ptr_array_unref(graph->nodes);
	g_free(graph);
}
