/*
 * Each of these is a ConcurrentHashMap. Only the first nodes of its bins are listed here, which are
 * in one array, so that a sample can be chosen before the scattered nodes are read.
 */
#include "runtimes/hotspot/hotspot_containers.h"

#include "base/patterns.h"

#define MOST_BINS (1U << 22)
#define MOST_CONTAINERS 16384
#define MOST_SCOPES 16
#define MOST_POLLERS 256
/* With more sockets than this, finding each one's descriptor would cost more than the list. */
#define MOST_POLLED_BINS TASKS_MOST_LISTED

static void list_set(struct java_heap *heap, uint64_t set, GArray *bins)
{
	if (bins->len < MOST_BINS)
		java_list_bins(heap, java_follow(heap, set, JAVA_SET_MAP), MOST_BINS, bins);
}

void containers_list_bins(const struct java_statics *statics, struct java_heap *heap, GArray *bins)
{
	g_autoptr(GArray) registry = java_new_list();
	g_autoptr(GArray) nodes = java_new_list();

	list_set(heap, java_static(statics, heap, STATIC_ROOT_THREADS), bins);
	list_set(heap, java_static(statics, heap, STATIC_CONTAINERS), registry);
	for (guint i = 0; i < registry->len && nodes->len < MOST_CONTAINERS; i++)
		java_list_nodes(heap, java_item(registry, i), nodes);
	for (guint i = 0; i < nodes->len; i++) {
		uint64_t reference = java_follow(heap, java_item(nodes, i), JAVA_NODE_KEY);
		uint64_t container = java_follow(heap, reference, JAVA_REFERENT);

		list_set(heap, java_follow(heap, container, JAVA_EXECUTOR_THREADS), bins);
		list_set(heap, java_follow(heap, container, JAVA_CONTAINER_THREADS), bins);
	}
}

void containers_list_scope_bins(struct java_heap *heap, uint64_t thread, GArray *bins)
{
	uint64_t scope = java_follow(heap, thread, JAVA_THREAD_SCOPES);

	for (int i = 0; scope && i < MOST_SCOPES; i++) {
		uint64_t flock = java_follow(heap, scope, JAVA_SCOPE_FLOCK);

		list_set(heap, java_follow(heap, flock, JAVA_FLOCK_THREADS), bins);
		scope = java_follow(heap, scope, JAVA_SCOPE_PREVIOUS);
	}
}

bool containers_have_all(const struct java_statics *statics, struct java_heap *heap)
{
	return !patterns_match(
		"*$CountingRootContainer",
		java_class_name(heap, java_static(statics, heap, STATIC_ROOT_CONTAINER)));
}

static GArray *list_pollers(const struct java_statics *statics, struct java_heap *heap)
{
	uint64_t holder = java_static(statics, heap, STATIC_POLLERS);
	uint64_t arrays[] = { java_follow(heap, holder, JAVA_POLLERS_READ),
			      java_follow(heap, holder, JAVA_POLLERS_WRITE),
			      java_static(statics, heap, STATIC_READ_POLLERS),
			      java_static(statics, heap, STATIC_WRITE_POLLERS) };
	GArray *pollers = java_new_list();

	for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
		java_list_array(heap, arrays[i], MOST_POLLERS, pollers);
	return pollers;
}

GHashTable *containers_map_descriptors(const struct java_statics *statics, struct java_heap *heap)
{
	GHashTable *descriptors = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) pollers = list_pollers(statics, heap);
	g_autoptr(GArray) bins = java_new_list();
	g_autoptr(GArray) nodes = java_new_list();

	for (guint i = 0; i < pollers->len && bins->len <= MOST_POLLED_BINS; i++)
		java_list_bins(heap, java_follow(heap, java_item(pollers, i), JAVA_POLLER_MAP),
			       MOST_BINS, bins);
	for (guint i = 0; i < bins->len && bins->len <= MOST_POLLED_BINS; i++)
		java_list_nodes(heap, java_item(bins, i), nodes);
	for (guint i = 0; i < nodes->len; i++) {
		/* The key is an Integer, whose high half the map has folded into its low one. */
		uint32_t hash = java_number(heap, java_item(nodes, i), JAVA_NODE_HASH);

		g_hash_table_insert(
			descriptors,
			GSIZE_TO_POINTER(java_follow(heap, java_item(nodes, i), JAVA_NODE_VALUE)),
			GUINT_TO_POINTER((hash ^ hash >> 16) + 1));
	}
	return descriptors;
}
