/*
 * One list of virtual threads in the making. Until it is done, a `resource` is an object's address.
 */
#pragma once

#include "runtimes/hotspot/hotspot_chunks.h"
#include "runtimes/hotspot/hotspot_identity.h"
#include "runtimes/hotspot/hotspot_statics.h"

#define MOST_VIRTUAL_THREADS (4 * TASKS_MOST_LISTED)

/* What lasts from one list to the next. */
struct virtual_reader {
	struct java_heap heap;
	struct java_statics statics;
	struct chunk_walker walker;
	struct identities identities;
	bool has_zgc;
	uint32_t failures; /* in a row */
};

/* What is known of a task besides its struct task, which has the same index. */
struct virtual_thread {
	uint64_t object;
	uint64_t monitor; /* that it waits to enter, or 0 */
	bool keeps_carrier;
};

struct reading {
	struct virtual_reader *reader;
	struct java_heap *heap;
	struct hotspot *jvm;
	struct task_list *list;
	GArray *threads;	  /* of struct virtual_thread */
	GArray *platform;	  /* each JavaThread */
	GHashTable *by_object;	  /* the JavaThread of each platform or mounted Thread */
	GHashTable *listed;	  /* by id: each task's index, plus one */
	GHashTable *by_latch;	  /* the id of the thread whose end opens a latch */
	GHashTable *by_fast_lock; /* the unmounted Thread that has locked an object */
	GHashTable *descriptors;  /* NULL until one is needed */
	uint64_t scheduler;
	uint64_t parallelism; /* how many virtual threads that may run at once */
	uint32_t refreshes_left;
};

struct reading reading_create(struct virtual_reader *reader, struct task_list *list);
void reading_clear(struct reading *reading);

/*
 * The list's memory has each part as it was when that was first read. This makes the following
 * reads see it as it is now, and returns false once `refreshes_left` is spent.
 */
bool reading_refresh(struct reading *reading);
/* Goes back to the list's memory. */
void reading_end_refresh(struct reading *reading);

/* Fills in both from the thread's `object`. Returns false if its parts do not fit together. */
bool reading_describe(struct reading *reading, struct virtual_thread *thread, struct task *task);
/* Returns false if the list is full. */
bool reading_append(struct reading *reading, const struct virtual_thread *thread,
		    const struct task *task, bool is_extra);
/* Returns the id of a virtual thread that is now in the list, or else 0. */
uint64_t reading_add_thread(struct reading *reading, uint64_t object, bool is_extra);

/* Returns the virtual thread that a JavaThread runs, or else its own Thread. */
uint64_t reading_current_thread(const struct reading *reading, uint64_t thread);
/* A JavaThread's id, in its own PID namespace. */
uint64_t reading_tid_of(const struct reading *reading, uint64_t thread);

static inline bool reading_is_virtual(const struct reading *reading, uint64_t thread)
{
	return java_field_address(reading->heap, thread, JAVA_VIRTUAL_STATE);
}

static inline uint64_t reading_look_up(GHashTable *table, uint64_t key)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(table, GSIZE_TO_POINTER(key)));
}
