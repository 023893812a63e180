/*
 * Nodes are found by their parent and name in one hash table. They are linked to their children
 * only for a layout, which leaves out the narrowest and places the rest depth first.
 */
#include "flame/tree.h"

#include <string.h>

#include "base/each.h"

/* A frame takes the colour of a kind that has this much of its time. */
#define DOMINANT_SHARE 0.9

struct node {
	struct node *parent;
	const char *name;
	struct flame_amount amount;
	enum flame_kind kind;			 /* of the first stack */
	double *by_kind;			 /* NULL until there is a second kind */
	struct node *first_child, *next_sibling; /* only while laying out */
};

struct flame_nodes {
	struct node root;
	GHashTable *by_place; /* a set, which owns them */
	GStringChunk *names;
	GPtrArray *last_path; /* sorted input repeats most of it, which saves the look-ups */
};

static guint node_hash(const void *data)
{
	const struct node *node = data;

	return ((uintptr_t)node->parent * 31 + (uintptr_t)node->name) * 0x9e3779b97f4a7c15ULL >> 32;
}

static gboolean node_equal(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	return a->parent == b->parent && a->name == b->name;
}

static void node_destroy(void *data)
{
	g_free(((struct node *)data)->by_kind);
	g_free(data);
}

struct flame_tree *flame_tree_create(bool is_comparison)
{
	struct flame_tree *tree = g_new0(struct flame_tree, 1);

	tree->is_comparison = is_comparison;
	tree->nodes = g_new0(struct flame_nodes, 1);
	tree->nodes->root.name = "all";
	tree->nodes->by_place = g_hash_table_new_full(node_hash, node_equal, node_destroy, NULL);
	tree->nodes->names = g_string_chunk_new(4096);
	tree->nodes->last_path = g_ptr_array_new();
	return tree;
}

void flame_tree_destroy(struct flame_tree *tree)
{
	g_hash_table_unref(tree->nodes->by_place);
	g_string_chunk_free(tree->nodes->names);
	g_ptr_array_unref(tree->nodes->last_path);
	g_free(tree->nodes);
	g_free(tree);
}

static struct node *find_child(struct flame_nodes *nodes, guint depth, const char *name,
			       enum flame_kind kind)
{
	GPtrArray *path = nodes->last_path;

	if (depth < path->len && !strcmp(((struct node *)path->pdata[depth])->name, name))
		return path->pdata[depth];

	struct node wanted = { .parent = depth ? path->pdata[depth - 1] : &nodes->root,
			       .name = g_string_chunk_insert_const(nodes->names, name),
			       .kind = kind };
	struct node *node = g_hash_table_lookup(nodes->by_place, &wanted);

	if (!node) {
		node = g_memdup2(&wanted, sizeof(wanted));
		g_hash_table_add(nodes->by_place, node);
	}
	g_ptr_array_set_size(path, depth);
	g_ptr_array_add(path, node);
	return node;
}

static void add_amount(struct flame_amount *sum, struct flame_amount more)
{
	sum->value += more.value;
	sum->before += more.before;
}

static void add_to_node(struct node *node, enum flame_kind kind, struct flame_amount amount)
{
	if (kind != node->kind && !node->by_kind) {
		node->by_kind = g_new0(double, FLAME_KIND_COUNT);
		node->by_kind[node->kind] = flame_width(node->amount);
	}
	if (node->by_kind)
		node->by_kind[kind] += flame_width(amount);
	add_amount(&node->amount, amount);
}

void flame_tree_add(struct flame_tree *tree, char *stack, enum flame_kind kind,
		    struct flame_amount amount)
{
	guint depth = 0;

	if (flame_width(amount) <= 0)
		return;
	add_amount(&tree->total, amount);
	if (kind != FLAME_BY_CODE)
		tree->by_kind[kind] += flame_width(amount);
	while (stack) {
		const char *name = g_strstrip(strsep(&stack, ";"));

		if (*name)
			add_to_node(find_child(tree->nodes, depth++, name, kind), kind, amount);
	}
}

static int compare_widths(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a < b) - (a > b);
}

/* Frames of this width or less are left out. A caller is never narrower than its callee. */
static double find_cut(GHashTable *set, uint32_t most)
{
	g_autoptr(GArray) widths = g_array_new(false, false, sizeof(double));

	if (g_hash_table_size(set) < most)
		return 0;
	FOR_EACH_VALUE (const struct node, node, set) {
		double width = flame_width(node->amount);

		g_array_append_val(widths, width);
	}
	g_array_sort(widths, compare_widths);
	return g_array_index(widths, double, most - 1);
}

static int compare_names_backwards(const void *left, const void *right)
{
	const struct node *a = *(void *const *)left, *b = *(void *const *)right;

	return strcmp(b->name, a->name);
}

static void link_children(struct flame_nodes *nodes, double cut)
{
	g_autoptr(GPtrArray) kept = g_ptr_array_new();

	nodes->root.first_child = NULL;
	FOR_EACH_VALUE (struct node, node, nodes->by_place) {
		node->first_child = NULL;
		if (flame_width(node->amount) > cut)
			g_ptr_array_add(kept, node);
	}
	g_ptr_array_sort(kept, compare_names_backwards);
	FOR_EACH_POINTER (struct node, node, kept) {
		node->next_sibling = node->parent->first_child;
		node->parent->first_child = node;
	}
}

static enum flame_kind kind_of(const struct node *node)
{
	if (!node->by_kind)
		return node->kind == FLAME_BY_CODE ? palette_kind_of_frame(node->name) : node->kind;
	for (enum flame_kind kind = 0; kind < FLAME_KIND_COUNT; kind++)
		if (node->by_kind[kind] >= DOMINANT_SHARE * flame_width(node->amount))
			return kind;
	return FLAME_MIXED;
}

static void place(const struct flame_tree *tree, const struct node *node, uint32_t depth,
		  double offset, GArray *frames)
{
	struct flame_amount amount = node->amount;
	struct flame_frame frame = {
		.name = node->name,
		.amount = amount,
		.offset = offset,
		.depth = depth,
		.kind = kind_of(node),
		.code = palette_kind_of_frame(node->name),
	};
	double larger = MAX(amount.value, amount.before);

	frame.color = tree->is_comparison
			      ? palette_change(larger ? (amount.value - amount.before) / larger : 0)
			      : palette_shade(frame.kind, node->name, flame_is_pale(&frame));
	g_array_append_val(frames, frame);
	for (const struct node *child = node->first_child; child; child = child->next_sibling) {
		place(tree, child, depth + 1, offset, frames);
		offset += flame_width(child->amount);
	}
}

GArray *flame_tree_lay_out(struct flame_tree *tree, uint32_t most, uint32_t *omitted)
{
	struct flame_nodes *nodes = tree->nodes;
	GArray *frames = g_array_new(false, false, sizeof(struct flame_frame));

	nodes->root.amount = tree->total;
	link_children(nodes, find_cut(nodes->by_place, most));
	place(tree, &nodes->root, 0, 0, frames);
	*omitted = g_hash_table_size(nodes->by_place) + 1 - frames->len;
	return frames;
}
