/* A table keeps each sum in place of its value's pointer, which has 64 bits on every target. */
#include "analysis/sums.h"

#include <string.h>

GHashTable *sums_by_text(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

uint64_t sums_get(GHashTable *sums, const void *key)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(sums, key));
}

uint64_t sums_add(GHashTable *sums, const void *key, uint64_t amount)
{
	uint64_t sum = sums_get(sums, key) + amount;

	g_hash_table_insert(sums, (void *)key, GSIZE_TO_POINTER(sum));
	return sum;
}

void sums_merge_rows(GArray *rows, GCompareFunc compare_keys,
		     void (*add)(void *sum, const void *row))
{
	size_t size_bytes = g_array_get_element_size(rows), kept = 0;

	g_array_sort(rows, compare_keys);
	for (guint i = 0; i < rows->len; i++) {
		const char *row = rows->data + i * size_bytes;
		char *next = rows->data + kept * size_bytes;

		if (kept && !compare_keys(next - size_bytes, row)) {
			add(next - size_bytes, row);
		} else {
			memmove(next, row, size_bytes);
			kept++;
		}
	}
	g_array_set_size(rows, kept);
}
