/* A flame graph, ready to be written as SVG or as data for src/web/flame.js. */
#pragma once

#include <stdio.h>

#include "flame/tree.h"
#include "output/export/folded.h"

struct flame_key {
	const char *label;
	uint32_t color;
	char share[8]; /* of the total; may be empty */
};

struct flame {
	GArray *frames; /* of struct flame_frame; the first is the root */
	GArray *legend; /* of struct flame_key */
	uint32_t omitted;
	bool is_comparison;
	uint64_t unit_ns;   /* the time that a value of 1 stands for; 0 if it is no time */
	const char *suffix; /* follows each amount; untrusted */
	struct flame_tree *tree;
};

/* Takes the tree, and keeps `most` of its frames. */
struct flame *flame_create(struct flame_tree *tree, uint32_t most, uint64_t unit_ns,
			   const char *suffix);
void flame_destroy(struct flame *flame);
typedef struct flame flame_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(flame_t, flame_destroy)

/* The stacks that the folding chooses, in nanoseconds. With a category, only those that have it. */
struct flame_tree *flame_fold(const struct report *report, struct folding folding,
			      const char *category);
/* In nanoseconds per second. */
struct flame_tree *flame_fold_diff(const struct diff *diff, struct folding folding);

/* Without its suffix, and cut to a length that can be shown. To be freed. */
char *flame_frame_name(const struct flame_frame *frame);
/* JSON that may stand in a script element. */
void flame_append_json(GString *out, const struct flame *flame);
