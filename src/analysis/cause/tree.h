/* A profile's steps (profile/steps.h), each with its rows summed, and the choice of the next. */
#pragma once

#include "analysis/judge/clues.h"

struct step_sum {
	uint32_t id;
	const struct step_row *row; /* the largest; but for its thread, it stands for all */
	GPtrArray *rows;
	uint64_t time_ns;
	uint64_t timely_ns;
	uint64_t longest_ns;
	struct clues clues;
};

struct step_tree {
	const struct profile *profile;
	GHashTable *by_id;
	GHashTable *by_before; /* by an id, or 0: an array of the steps after that, largest first */
};

struct step_tree tree_create(const struct profile *profile);
void tree_clear(struct step_tree *tree);
/* Never returns NULL. */
const GPtrArray *tree_after(const struct step_tree *tree, uint32_t id);

/* Any of the steps may be NULL. */
struct next_step {
	const struct step_sum *process; /* the one at the other end */
	uint64_t backlog_ns;		/* of the requests that wait in its listen backlog */
	const struct step_sum *step;	/* who acts there, or why the walk has stopped */
	bool is_suspect;
	/* Without a step, these say why. */
	bool is_ambiguous; /* it has other work too, and its threads do different things */
	bool has_tasks;	   /* its runtime has tasks, which lockprof does not see */
};

struct next_step tree_choose_next(const struct step_tree *tree, const struct step_sum *from);
