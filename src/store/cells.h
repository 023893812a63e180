/* Reads the values of an untrusted row into memory, and refuses any that is out of range. */
#pragma once

#include <sqlite3.h>

#include "store/schema.h"

/* The places in a row of schema_select(). */
enum {
	CELL_ID,
	CELL_SLICE,
	CELL_FIRST
};

#define CELLS_LIMIT 24

/* What one table's amounts have added up to, so that no sum of them can overflow. */
struct cell_sums {
	uint64_t of_column[CELLS_LIMIT];
};

/*
 * Fills in all of `row` but its references. Texts last until the statement's next step, and a
 * histogram is the caller's to free. Returns the column that is wrong, or NULL.
 */
const struct column *cells_read(sqlite3_stmt *select, enum table_id table, struct cell_sums *sums,
				void *row);

/* The int64_t of a JSON list with items of `width` numbers each, in order; NULL if it is none. */
GArray *cells_parse_list(const char *text, unsigned width);
