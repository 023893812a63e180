#include "output/tally.h"

#include "profile/arithmetic.h"

struct tally tally_start(void)
{
	return (struct tally){
		.rows = g_ptr_array_new_with_free_func(g_free),
		.by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
}

void tally_clear(struct tally *tally)
{
	g_ptr_array_unref(tally->rows);
	g_hash_table_unref(tally->by_key);
}

void tally_add(struct tally *tally, const char *key, const void *item, uint64_t time_ns,
	       uint64_t count)
{
	struct tally_row *row = g_hash_table_lookup(tally->by_key, key);

	if (!row) {
		row = g_new0(struct tally_row, 1);
		row->first = item;
		g_hash_table_insert(tally->by_key, g_strdup(key), row);
		g_ptr_array_add(tally->rows, row);
	}
	row->time_ns += time_ns;
	row->count += count;
}

static int compare_rows(const void *left, const void *right)
{
	const struct tally_row *a = *(void *const *)left, *b = *(void *const *)right;

	return descending(a->time_ns, b->time_ns);
}

void tally_sort(struct tally *tally)
{
	g_ptr_array_sort(tally->rows, compare_rows);
}
