/* Sums the rows of a list that would read the same. Keys are copied; items are only pointed to. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct row_sums {
	GPtrArray *rows; /* of struct row_sum */
	GHashTable *by_key;
};

struct row_sum {
	const char *key;
	const void *first; /* the first item added, which stands for all */
	uint64_t time_ns;
	uint64_t count;
};

struct row_sums row_sums_start(void);
void row_sums_clear(struct row_sums *sums);
typedef struct row_sums row_sums_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(row_sums_t, row_sums_clear)
void row_sums_add(struct row_sums *sums, const char *key, const void *item, uint64_t time_ns,
		  uint64_t count);
/* Largest first. */
void row_sums_sort(struct row_sums *sums);
