/* Reads objects of the JDK's own classes from a JVM's heap, by the names of their fields. */
#pragma once

#include "runtimes/hotspot/hotspot_structs.h"

enum java_field {
	JAVA_THREAD_ID,
	JAVA_THREAD_BLOCKER,
	JAVA_THREAD_SCOPES,
	JAVA_VIRTUAL_STATE,
	JAVA_VIRTUAL_CONTINUATION,
	JAVA_VIRTUAL_TERMINATION,
	JAVA_VIRTUAL_WAITER,
	JAVA_CONTINUATION_CHUNK,
	JAVA_CHUNK_PARENT,
	JAVA_CHUNK_SP,
	JAVA_CHUNK_BOTTOM,
	JAVA_CHUNK_FLAGS,
	JAVA_CHUNK_LOCKS,
	JAVA_SYNCHRONIZER_OWNER,
	JAVA_LATCH_SYNCHRONIZER,
	JAVA_FUTURE_RUNNER,
	JAVA_POOL_PARALLELISM,
	JAVA_REFERENT,
	JAVA_SET_MAP,
	JAVA_MAP_TABLE,
	JAVA_NODE_HASH,
	JAVA_NODE_KEY,
	JAVA_NODE_VALUE,
	JAVA_NODE_NEXT,
	JAVA_TREE_FIRST,
	JAVA_EXECUTOR_THREADS,
	JAVA_CONTAINER_THREADS,
	JAVA_SCOPE_PREVIOUS,
	JAVA_SCOPE_FLOCK,
	JAVA_FLOCK_THREADS,
	JAVA_POLLERS_READ,
	JAVA_POLLERS_WRITE,
	JAVA_POLLER_MAP,
	JAVA_FIELD_COUNT
};

struct java_heap {
	struct hotspot *jvm;
	/*
	 * What is known of classes and code is kept, so it is read from here, and not from a
	 * reading that may run out of time halfway.
	 */
	struct remote *lasting_memory;
	uint32_t round; /* counts the readings */

	/* Private. */
	GHashTable *classes;
};

struct java_heap java_heap_create(struct hotspot *jvm);
void java_heap_clear(struct java_heap *heap);
/* Between these two, everything that reads the JVM reads `memory`. */
void java_heap_begin(struct java_heap *heap, struct remote *memory);
void java_heap_end(struct java_heap *heap);
/* Returns the JVM with its lasting memory, as a copy that is only for reading. */
struct hotspot java_heap_lasting(const struct java_heap *heap);

/* Each of these gives 0 for null, and for an object whose class has no such field. */
uint64_t java_field_address(struct java_heap *heap, uint64_t object, enum java_field field);
uint64_t java_number(struct java_heap *heap, uint64_t object, enum java_field field);
uint64_t java_follow(struct java_heap *heap, uint64_t object, enum java_field field);
/* The object that the field at this address refers to. */
uint64_t java_reference_at(const struct java_heap *heap, uint64_t address);

/* With its package, or NULL. It lasts as long as the JVM, as the next one does. */
const char *java_class_name(struct java_heap *heap, uint64_t object);
/* As a lock is named after it. */
const char *java_lock_noun(struct java_heap *heap, uint64_t object);

/* Appends a uint64_t for each of an array's elements that is not null, among its first `most`. */
void java_list_array(struct java_heap *heap, uint64_t array, uint32_t most, GArray *elements);
/* Appends the first node of each of a ConcurrentHashMap's bins, likewise. */
void java_list_bins(struct java_heap *heap, uint64_t map, uint32_t most, GArray *bins);
/* Appends a bin's nodes. Returns false if they have moved, as the map grows. */
bool java_list_nodes(struct java_heap *heap, uint64_t bin, GArray *nodes);

static inline GArray *java_new_list(void)
{
	return g_array_new(false, false, sizeof(uint64_t));
}

static inline uint64_t java_item(const GArray *list, guint index)
{
	return g_array_index(list, uint64_t, index);
}
