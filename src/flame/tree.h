/* Stacks merged by their common roots. Its size depends only on the distinct stacks. */
#pragma once

#include <glib.h>

#include "flame/palette.h"

/* The kind of a stack of which only the frames are known. */
#define FLAME_BY_CODE FLAME_KIND_COUNT

struct flame_amount {
	double value;
	double before; /* 0 unless the tree is a comparison */
};

struct flame_tree {
	struct flame_amount total;
	double by_kind[FLAME_KIND_COUNT];
	bool is_comparison;
	struct flame_nodes *nodes; /* private */
};

/* A node as it is drawn. */
struct flame_frame {
	const char *name; /* untrusted; the same pointer for the same name */
	struct flame_amount amount;
	double offset; /* from the left, in the unit of flame_width() */
	uint32_t depth;
	uint32_t color;
	enum flame_kind kind;
	enum flame_kind code; /* what its name says, where its kind tells something else */
};

struct flame_tree *flame_tree_create(bool is_comparison);
void flame_tree_destroy(struct flame_tree *tree);
typedef struct flame_tree flame_tree_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(flame_tree_t, flame_tree_destroy)

/* `stack` is frames between semicolons, root first, and is overwritten. */
void flame_tree_add(struct flame_tree *tree, char *stack, enum flame_kind kind,
		    struct flame_amount amount);

/*
 * At most `most` of the widest frames, of struct flame_frame: the root, then each frame before its
 * callees, in order of name. They point into the tree. `omitted` gets the number of the others.
 */
GArray *flame_tree_lay_out(struct flame_tree *tree, uint32_t most, uint32_t *omitted);

/* So that the program's own functions stand out. */
static inline bool flame_is_pale(const struct flame_frame *frame)
{
	return frame->code != frame->kind &&
	       (frame->code == FLAME_KERNEL_CODE || frame->code == FLAME_LIBRARY);
}

/* In a comparison, both what is new and what is gone must have a width. */
static inline double flame_width(struct flame_amount amount)
{
	return amount.value + amount.before;
}
