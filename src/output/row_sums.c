/* The rows are kept in the order in which their keys first came, with a hash table to find them. */
#include "output/row_sums.h"

#include "base/arithmetic.h"

struct row_sums row_sums_start(void)
{
	return (struct row_sums){
		.rows = g_ptr_array_new_with_free_func(g_free),
		.by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
}

void row_sums_clear(struct row_sums *sums)
{
	g_ptr_array_unref(sums->rows);
	g_hash_table_unref(sums->by_key);
}

void row_sums_add(struct row_sums *sums, const char *key, const void *item, uint64_t time_ns,
		  uint64_t count)
{
	struct row_sum *row = g_hash_table_lookup(sums->by_key, key);

	if (!row) {
		row = g_new0(struct row_sum, 1);
		row->first = item;
		row->key = g_strdup(key);
		g_hash_table_insert(sums->by_key, (char *)row->key, row);
		g_ptr_array_add(sums->rows, row);
	}
	row->time_ns += time_ns;
	row->count += count;
}

static int compare_rows(const void *left, const void *right)
{
	const struct row_sum *a = *(void *const *)left, *b = *(void *const *)right;

	return descending(a->time_ns, b->time_ns);
}

void row_sums_sort(struct row_sums *sums)
{
	g_ptr_array_sort(sums->rows, compare_rows);
}
