/*
 * Turns the lists of one process's tasks into rows. Each task is a row of the census, for the
 * analysis to judge. One that waits for a lock is also a row of that lock, whose holders get the
 * blame.
 */
#pragma once

#include "resolve/tasks/task_ledger.h"
#include "resolve/tasks/task_memory.h"

/* The tasks of one process. */
struct task_set {
	struct process *process;
	const char *tasks; /* one of the TASKS_ names */
	struct task_list list;
	struct task_memory *memory;
	uint64_t listed_ns;	     /* when `list` was read, or else when the census began */
	const struct thread *thread; /* in the ledger; NULL until there has been a list */
};

/* Books the set's new list. `task_ns` is the time that each task stands for. */
void task_rows_add(struct task_set *set, const struct task_scene *scene, uint64_t task_ns);
/* Adds the latest list's deadlocks, and the waiters of the locks that have had no release for most
 * of the window. */
void task_rows_add_hangs(const struct task_set *set, struct task_ledger *ledger, uint64_t window_ns,
			 uint64_t end_ns);
