/*
 * Each lock is a node, and each order an edge that lists all the locks that its thread held. For a
 * new edge, a breadth-first search gives each node's distance back to the edge's start. Then ever
 * longer paths are tried, depth first, until one is found that could deadlock, or the steps run
 * out.
 */
#include "resolve/order/order_graph.h"

#include "base/arithmetic.h"
#include "base/each.h"

#define MOST_EDGES 500000
/* How many edges may join the same two locks, each with different locks held besides. */
#define MOST_VARIANTS 16
#define MOST_SEARCH_STEPS 20000

/* One life of a lock. Edges that it was held besides keep it after that. */
struct node {
	uint64_t id;
	uint64_t image;
	uint64_t address;
	GHashTable *successors;	  /* by node: a GPtrArray of struct edge */
	GHashTable *predecessors; /* a set of nodes */

	/* Of the search under way. */
	uint64_t search;
	uint32_t distance; /* to the lock that closes the cycle, if `search` is this one */
	uint32_t readers;  /* how many edges of the path hold it so */
	uint32_t writers;
	bool is_on_path;
};

/* A lock that was held, and how. */
struct grip {
	struct node *node;
	bool is_read;
};

struct edge {
	struct order_step step;
	struct node *to;
	size_t grip_count;
	struct grip grips[]; /* all that its thread held */
};

struct order_graph {
	GHashTable *by_id;
	GTree *by_address;
	size_t edge_count;
	uint64_t search;
	bool is_cut;
};

struct search {
	const struct order_graph *graph;
	const struct edge *first;
	const struct node *goal;
	GArray *path; /* of struct order_step */
	size_t most_length;
	size_t steps_left;
	bool wants_longer;
};

static void edge_destroy(void *data)
{
	struct edge *edge = data;

	for (size_t i = 0; i < edge->grip_count; i++)
		g_rc_box_release(edge->grips[i].node);
	g_free(edge);
}

static void node_end(void *data)
{
	struct node *node = data;

	g_hash_table_unref(node->successors);
	g_hash_table_unref(node->predecessors);
	g_rc_box_release(node);
}

static int compare_addresses(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	return a->image != b->image ? ascending(a->image, b->image)
				    : ascending(a->address, b->address);
}

struct order_graph *order_graph_create(void)
{
	struct order_graph *graph = g_new0(struct order_graph, 1);

	graph->by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, node_end);
	graph->by_address = g_tree_new(compare_addresses);
	return graph;
}

void order_graph_destroy(struct order_graph *graph)
{
	g_tree_unref(graph->by_address);
	g_hash_table_unref(graph->by_id);
	g_free(graph);
}

static guint count_edges(const struct node *from, const struct node *to)
{
	return ((const GPtrArray *)g_hash_table_lookup(from->successors, to))->len;
}

static void remove_node(struct order_graph *graph, struct node *node)
{
	GHashTableIter iterator;
	struct node *other;

	FOR_EACH_VALUE (struct node, before, node->predecessors) {
		graph->edge_count -= count_edges(before, node);
		g_hash_table_remove(before->successors, node);
	}
	g_hash_table_iter_init(&iterator, node->successors);
	while (g_hash_table_iter_next(&iterator, (void **)&other, NULL)) {
		graph->edge_count -= count_edges(node, other);
		g_hash_table_remove(other->predecessors, node);
	}
	g_tree_remove(graph->by_address, node);
	g_hash_table_remove(graph->by_id, &node->id);
}

void order_graph_renew(struct order_graph *graph, const struct renewal_record *record)
{
	struct node from = { .image = record->header.id, .address = record->address };
	GTreeNode *next;

	while ((next = g_tree_lower_bound(graph->by_address, &from))) {
		struct node *node = g_tree_node_key(next);

		if (node->image != from.image || node->address - from.address >= record->size_bytes)
			break;
		remove_node(graph, node);
	}
}

static struct node *find_node(struct order_graph *graph, const struct ordered_lock *lock,
			      uint64_t image)
{
	struct node *node = g_hash_table_lookup(graph->by_id, &lock->id);

	if (node)
		return node;
	node = g_rc_box_new0(struct node);
	*node = (struct node){
		lock->id,
		image,
		lock->address,
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
		.predecessors = g_hash_table_new(NULL, NULL),
	};
	g_hash_table_insert(graph->by_id, &node->id, node);
	if (!g_tree_lookup(graph->by_address, node))
		g_tree_insert(graph->by_address, node, node);
	return node;
}

static bool excludes_as_much(const struct edge *edge, struct grip grip)
{
	for (size_t i = 0; i < edge->grip_count; i++)
		if (edge->grips[i].node == grip.node)
			return grip.is_read || !edge->grips[i].is_read;
	return false;
}

/* Whether `known` can be in every cycle that `edge` can. Both join the same two locks. */
static bool covers(const struct edge *known, const struct edge *edge)
{
	for (size_t i = 0; i < known->grip_count; i++)
		if (!excludes_as_much(edge, known->grips[i]))
			return false;
	return known->step.held.is_read <= edge->step.held.is_read &&
	       known->step.taken.is_read <= edge->step.taken.is_read;
}

static bool blocks(const struct order_step *holder, const struct order_step *taker)
{
	return !holder->held.is_read || !taker->taken.is_read;
}

static bool fits_path(const struct edge *edge)
{
	for (size_t i = 0; i < edge->grip_count; i++) {
		const struct node *node = edge->grips[i].node;

		if (node->writers || (node->readers && !edge->grips[i].is_read))
			return false;
	}
	return !edge->to->is_on_path;
}

static void count_grips(const struct edge *edge, int more)
{
	for (size_t i = 0; i < edge->grip_count; i++)
		*(edge->grips[i].is_read ? &edge->grips[i].node->readers
					 : &edge->grips[i].node->writers) += more;
	edge->to->is_on_path = more > 0;
}

static bool walk(struct search *search, const struct edge *edge);

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the search has steps.
static bool walk_on(struct search *search, const struct edge *last)
{
	GHashTableIter iterator;
	const struct node *to;
	const GPtrArray *edges;

	g_hash_table_iter_init(&iterator, last->to->successors);
	while (g_hash_table_iter_next(&iterator, (void **)&to, (void **)&edges)) {
		if (to->search != search->graph->search)
			continue;
		if (search->path->len + 1 + to->distance > search->most_length) {
			search->wants_longer |= !to->is_on_path;
			continue;
		}
		for (guint i = 0; i < edges->len && search->steps_left; i++) {
			const struct edge *edge = edges->pdata[i];

			search->steps_left--;
			if (blocks(&edge->step, &last->step) && fits_path(edge) &&
			    walk(search, edge))
				return true;
		}
	}
	return false;
}

/* If this leads to a cycle, that is left in the path. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool walk(struct search *search, const struct edge *edge)
{
	bool is_cycle;

	g_array_append_vals(search->path, &edge->step, 1);
	count_grips(edge, 1);
	is_cycle = edge->to == search->goal ? blocks(&search->first->step, &edge->step)
					    : walk_on(search, edge);
	count_grips(edge, -1);
	if (!is_cycle)
		g_array_set_size(search->path, search->path->len - 1);
	return is_cycle;
}

/* Marks the locks from which the goal can be reached, each with its distance. */
static void measure_distances(struct order_graph *graph, struct node *goal)
{
	g_autoptr(GPtrArray) queue = g_ptr_array_new();

	goal->search = ++graph->search;
	goal->distance = 0;
	g_ptr_array_add(queue, goal);
	for (guint i = 0; i < queue->len; i++) {
		const struct node *node = queue->pdata[i];

		FOR_EACH_VALUE (struct node, before, node->predecessors) {
			if (before->search == graph->search)
				continue;
			before->search = graph->search;
			before->distance = node->distance + 1;
			g_ptr_array_add(queue, before);
		}
	}
}

static void find_cycle(struct order_graph *graph, struct node *from, const struct edge *edge,
		       cycle_handler handle, void *context)
{
	g_autoptr(GArray) path = g_array_new(false, false, sizeof(struct order_step));
	struct search search = { graph, edge, from, path, .steps_left = MOST_SEARCH_STEPS };

	if (!g_hash_table_size(edge->to->successors))
		return;
	measure_distances(graph, from);
	search.wants_longer = edge->to->search == graph->search;
	for (search.most_length = 1 + edge->to->distance; search.wants_longer && search.steps_left;
	     search.most_length++) {
		search.wants_longer = false;
		if (walk(&search, edge)) {
			handle(context, (const void *)path->data, path->len);
			return;
		}
	}
	graph->is_cut |= !search.steps_left;
}

/* Takes the edge. False if it was dropped. */
static bool add_edge(struct order_graph *graph, struct node *from, struct edge *edge)
{
	GPtrArray *edges = g_hash_table_lookup(from->successors, edge->to);
	bool is_covered = false;

	for (guint i = 0; edges && !is_covered && i < edges->len; i++)
		is_covered = covers(edges->pdata[i], edge);
	if (is_covered) {
		edge_destroy(edge);
		return false;
	}
	if (!edges) {
		edges = g_ptr_array_new_with_free_func(edge_destroy);
		g_hash_table_insert(from->successors, edge->to, edges);
		g_hash_table_add(edge->to->predecessors, from);
	}
	/* The edge with the most guards is the least likely to be part of a cycle. */
	if (edges->len == MOST_VARIANTS) {
		guint most = 0;

		for (guint i = 1; i < edges->len; i++)
			if (((const struct edge *)edges->pdata[i])->grip_count >
			    ((const struct edge *)edges->pdata[most])->grip_count)
				most = i;
		g_ptr_array_remove_index(edges, most);
		graph->edge_count--;
	}
	g_ptr_array_add(edges, edge);
	graph->edge_count++;
	return true;
}

void order_graph_add(struct order_graph *graph, const struct order_record *record,
		     cycle_handler handle, void *context)
{
	size_t count = MIN(record->held_count, HELD_MOST);

	if (graph->edge_count >= MOST_EDGES) {
		graph->is_cut = true;
		return;
	}
	for (size_t h = 0; h < count; h++) {
		struct edge *edge = g_malloc(sizeof(*edge) + count * sizeof(*edge->grips));
		struct node *from = find_node(graph, &record->held[h], record->image);

		edge->step =
			(struct order_step){ record->header.id, record->held[h], record->taken };
		edge->to = find_node(graph, &record->taken, record->image);
		edge->grip_count = count;
		for (size_t i = 0; i < count; i++)
			edge->grips[i] = (struct grip){
				g_rc_box_acquire(find_node(graph, &record->held[i], record->image)),
				record->held[i].is_read
			};
		if (from == edge->to)
			edge_destroy(edge);
		else if (add_edge(graph, from, edge))
			find_cycle(graph, from, edge, handle, context);
	}
}

void order_graph_visit(const struct order_graph *graph,
		       void (*visit)(void *context, const struct order_step *step), void *context)
{
	FOR_EACH_VALUE (const struct node, node, graph->by_id)
		FOR_EACH_VALUE (const GPtrArray, edges, node->successors)
			FOR_EACH_POINTER (const struct edge, edge, edges)
				visit(context, &edge->step);
}

bool order_graph_is_cut(const struct order_graph *graph)
{
	return graph->is_cut;
}
