/*
 * Loops over GLib's containers. Each declares `item` as a `type *`, and allows `break` and
 * `continue`. The container is evaluated more than once, and must not grow or shrink in the loop.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses.

/* Each element of a GArray of `type`. */
#define FOR_EACH(type, item, array)                                                                \
	for (type *item = (void *)(array)->data;                                                   \
	     item && item < (type *)(void *)(array)->data + (array)->len; item++)

/* Each pointer in a GPtrArray. */
#define FOR_EACH_POINTER(type, item, array)                                                        \
	for (type * item, **item##_at = (void *)(array)->pdata;                                    \
	     item##_at && (void **)item##_at < (array)->pdata + (array)->len &&                    \
	     (item = *item##_at, true);                                                            \
	     item##_at++)

/* Each value in a GHashTable, or each member of one that is a set. */
#define FOR_EACH_VALUE(type, item, table)                                                          \
	for (type * item, *item##_iterator = each_start(&(GHashTableIter){ 0 }, table);            \
	     g_hash_table_iter_next((void *)item##_iterator, NULL, (void **)&item);)

// NOLINTEND(bugprone-macro-parentheses)

static inline void *each_start(GHashTableIter *iterator, GHashTable *table)
{
	g_hash_table_iter_init(iterator, table);
	return iterator;
}
