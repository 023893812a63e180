/*
 * The tables of a recording, and where each column lives in memory. The writer and the reader are
 * both made from this. Every version is promised for ever: a new column says what older files
 * have in its place.
 */
#pragma once

#include "profile/row_kinds.h"

#define SCHEMA_APPLICATION_ID 0x4c4b5046 /* "LKPF" */
#define SCHEMA_VERSION 3
/* The writer cuts what is longer, and the reader refuses it. */
#define SCHEMA_TEXT_BYTES 65535
#define SCHEMA_LIST_ITEMS 8192
#define SCHEMA_ROW_BYTES (1 << 20)

enum table_id {
	TABLE_PROGRESS,
	TABLE_TRACE,
	TABLE_SLICES,
	TABLE_THREADS,
	TABLE_FRAMES,
	TABLE_STACKS,
	TABLE_LOCKS,
	/* From here on, a row belongs to a slice, and rows are in the order of their slices. */
	TABLE_WAITS,
	TABLE_HOLDS,
	TABLE_ACTIVITIES,
	TABLE_TIMES,
	TABLE_LONG_WAITS,
	TABLE_STUCK_THREADS,
	TABLE_STALLS,
	TABLE_USAGES,
	TABLE_CENSUS,
	TABLE_STEPS,
	TABLE_TIMED_HOLDS,
	TABLE_ORDER_EDGES,
	TABLE_WARNINGS,
	TABLE_COUNT,
};

/* Besides its columns, each has `id` first, and then `slice` if its rows belong to one. */
struct table {
	const char *name;
	const struct column *columns;
	const struct row_kind *rows; /* if its rows are of a kind that profiles sum; else NULL */
	int since_version;	     /* older files have no such table; 0 if all have it */
};

extern const struct table schema_tables[TABLE_COUNT];

/* A version that could not be read is 0, and excuses no table. */
static inline bool schema_has_table(enum table_id table, int version)
{
	return version < 1 || version >= schema_tables[table].since_version;
}

static inline bool schema_is_sliced(enum table_id table)
{
	return table >= TABLE_WAITS;
}

/* Statements, to be freed. `select` gives id and slice too; `insert` takes slice, but no id. */
char *schema_create(enum table_id table);
char *schema_insert(enum table_id table);
char *schema_select(enum table_id table, int version, const char *condition);

/*
 * The rows in memory, where they differ from the data model's. A slice is a profile.
 */
struct stored_progress {
	uint32_t slices;
	bool complete;
};

struct stored_trace {
	enum mode mode;
	const char *target;
	uint64_t epoch_ns;
	const char *host;
	const char *kernel;
};

struct stored_lock {
	struct lock_info info;
	const char *mappings;
};

struct stored_stuck_thread {
	uint32_t deadlock; /* numbers the deadlocks of a slice */
	enum deadlock_kind kind;
	struct stuck_thread row;
};

struct stored_order_edge {
	uint32_t inversion; /* numbers the inversions of a slice */
	struct order_edge row;
};

/* A stack's list of frames, or a warning. */
struct stored_text {
	const char *text;
};
