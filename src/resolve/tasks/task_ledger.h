/*
 * What the censuses of one slice have seen of tasks and event loops. It is kept in a profile of its
 * own until the slice ends, as a Go mutex has no row before its probes' sums have been resolved.
 */
#pragma once

#include "resolve/catalog/scan.h"
#include "resolve/rows/resolver.h"

struct task_ledger {
	struct resolver *resolver;
	struct profile *profile;
	GHashTable *stacks; /* by a struct task_stack: the same in `profile` */
};

struct task_ledger task_ledger_create(struct resolver *resolver);
void task_ledger_clear(struct task_ledger *ledger);

/* One process, at one census. */
struct task_scene {
	struct task_ledger *ledger;
	const struct scan *scan;
	GPtrArray *threads; /* of const struct thread_snapshot, the first thread first */
	uint32_t pid;
};

/* Returns the thread that stands for the process's tasks. `tasks` is one of the TASKS_ names. */
const struct thread *task_scene_thread(const struct task_scene *scene, const char *tasks);
/* Returns the thread that a runtime has named as in struct task, or NULL. */
const struct thread_snapshot *task_scene_find_thread(const struct task_scene *scene,
						     uint64_t thread);

/* Returns the stack from this frame outwards. NULL gives one with no frames. */
const struct stack *task_ledger_stack(struct task_ledger *ledger, const struct task_stack *stack,
				      uint32_t from);
/* Blames a thread, for what it is doing in the scan. */
void task_scene_blame_thread(const struct task_scene *scene, struct lock *lock,
			     const struct thread_snapshot *holder, enum evidence evidence,
			     uint64_t blame_ns);

/* Adds all to the resolver's profile, after its own rows, and begins anew. */
void task_ledger_flush(struct task_ledger *ledger);
