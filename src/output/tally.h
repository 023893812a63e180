/* Sums the rows of a list that would read the same. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct tally {
	GPtrArray *rows; /* of struct tally_row */
	GHashTable *by_key;
};

struct tally_row {
	const void *first; /* the first item added, which stands for all */
	uint64_t time_ns;
	uint64_t count;
};

struct tally tally_start(void);
void tally_clear(struct tally *tally);
typedef struct tally tally_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(tally_t, tally_clear)
void tally_add(struct tally *tally, const char *key, const void *item, uint64_t time_ns,
	       uint64_t count);
/* Largest first. */
void tally_sort(struct tally *tally);
