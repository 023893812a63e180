/* A set of structures that each begin with a uint64_t id, and are made when first asked for. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The table frees its members. */
static inline GHashTable *by_id_create(void)
{
	return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

/* Returns the member with this id. A new one has `size_bytes`, all zero but for its id. */
static inline void *by_id_get(GHashTable *table, uint64_t id, size_t size_bytes)
{
	uint64_t *member = g_hash_table_lookup(table, &id);

	if (!member) {
		member = g_malloc0(size_bytes);
		*member = id;
		g_hash_table_add(table, member);
	}
	return member;
}
