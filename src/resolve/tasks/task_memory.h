/*
 * What successive lists of one process's tasks show together: how long each has been in its wait,
 * which waits have ended, and how long each lock has gone without a release.
 */
#pragma once

#include "runtimes/task_list.h"

/* A task, as it was last seen. */
struct known_task {
	uint64_t id;
	uint64_t mark;
	uint64_t since_ns; /* when its wait began, or the trace if that is later */
	uint64_t resource;
	uint32_t looks; /* how many have seen that wait */
	uint32_t round;
	/* The caller may keep its row here. task_memory_forget_rows() empties it. */
	struct census_row row;
};

struct task_memory;

struct task_memory *task_memory_create(void);
void task_memory_destroy(struct task_memory *memory);

/* Told of each wait that is over. With `has_finished`, its task is gone too. */
struct leave_handler {
	void (*handle)(void *context, const struct known_task *task, bool has_finished);
	void *context;
};

/* Takes in a list, which is valid until the next. `before_ns` is the time of the one before. */
void task_memory_update(struct task_memory *memory, const struct task_list *list,
			uint64_t before_ns, uint64_t now_ns, struct leave_handler on_leave);
void task_memory_forget_rows(struct task_memory *memory);

/* Both take the id of a task in the latest list. For any other, the second returns NULL. */
struct known_task *task_memory_recall(const struct task_memory *memory, uint64_t id);
const struct task *task_memory_find(const struct task_memory *memory, uint64_t id);
/* Returns the latest list's holds of this resource, as const struct task_hold *; or NULL. */
const GPtrArray *task_memory_holds(const struct task_memory *memory, uint64_t resource);

/* Returns since when a lock that is waited for has had no release, or 0 if that is not certain. */
uint64_t task_memory_unreleased_since_ns(const struct task_memory *memory, uint64_t resource);
/* Calls `handle` with each cycle of const struct task *, in which each waits for the next. */
void task_memory_find_cycles(const struct task_memory *memory, const struct task_list *list,
			     void (*handle)(void *context, const GPtrArray *cycle), void *context);
