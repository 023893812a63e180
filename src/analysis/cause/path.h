/* The way from what the verdict is about to its cause, as the steps that it goes through. */
#pragma once

#include "analysis/cause/tree.h"
#include "analysis/results.h"

struct path {
	/* If the first step is of a lock's holders and not of its waiters, this is that lock. */
	const struct report_lock *held;
	/*
	 * Of struct next_step. The first has only a step, and only the last may have none. It is
	 * empty if no step is the entry's.
	 */
	GArray *steps;
};

struct path path_find(const struct step_tree *tree, const struct report_lock *entry);
/* Returns the shortest path from any of the targets' waits that goes round a deadlock. */
struct path path_find_to_deadlock(const struct step_tree *tree);
/* Returns the step in which the entry's own waiters are, or NULL. */
const struct step_sum *path_find_start(const struct step_tree *tree,
				       const struct report_lock *entry);
