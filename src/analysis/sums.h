/* Two ways to add up rows by a key: in a hash table, and in an array that is sorted by the key. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A table whose keys are strings, which it owns. For keys that are pointers, any table will do. */
GHashTable *sums_by_text(void);
/* A key that is not in the table has the sum 0. */
uint64_t sums_get(GHashTable *sums, const void *key);
/* Returns the key's new sum. A table that owns its keys takes this one, and may free it at once. */
uint64_t sums_add(GHashTable *sums, const void *key, uint64_t amount);

/* Sorts the rows, and leaves one for each key: the first, to which `add` has added the others. */
void sums_merge_rows(GArray *rows, GCompareFunc compare_keys,
		     void (*add)(void *sum, const void *row));
