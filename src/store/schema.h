/*
 * The tables of a recording, and where each column lives in memory. The writer and the reader are
 * both made from this. Every version is promised for ever: a new column says what older files
 * have in its place.
 */
#pragma once

#include "profile/profile.h"

#define SCHEMA_APPLICATION_ID 0x4c4b5046 /* "LKPF" */
#define SCHEMA_VERSION 2
/* The writer cuts what is longer, and the reader refuses it. */
#define SCHEMA_TEXT_BYTES 65535
#define SCHEMA_LIST_ITEMS 8192
#define SCHEMA_ROW_BYTES (1 << 20)

/* The comments give the type in memory. */
enum column_kind {
	COLUMN_TEXT,	  /* const char * */
	COLUMN_LIST,	  /* const char *: a JSON list of integers, or of pairs of them */
	COLUMN_NAME,	  /* an enum, stored as its name */
	COLUMN_LETTER,	  /* char */
	COLUMN_BOOL,	  /* bool */
	COLUMN_U32,	  /* uint32_t */
	COLUMN_I32,	  /* int32_t */
	COLUMN_AMOUNT,	  /* uint64_t that is added up */
	COLUMN_MOMENT,	  /* uint64_t that is not */
	COLUMN_ADDRESS,	  /* uint64_t, stored as the signed number with the same bits */
	COLUMN_THREAD,	  /* const struct thread *, stored as the id of its row */
	COLUMN_STACK,	  /* const struct stack *, likewise */
	COLUMN_LOCK,	  /* struct lock *, likewise */
	COLUMN_HISTOGRAM, /* struct histogram, stored as a list of pairs */
};

struct column {
	const char *name; /* NULL ends a table's columns */
	enum column_kind kind;
	size_t offset;
	bool nullable;
	const char *const *names; /* with COLUMN_NAME */
	unsigned name_count;
	bool open;		  /* a name that this version does not know reads as the last */
	const char *in_version_1; /* for a later column: the SQL expression that stands for it */
};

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
	TABLE_TIMED_HOLDS,
	TABLE_ORDER_EDGES,
	TABLE_WARNINGS,
	TABLE_COUNT,
};

/* Besides its columns, each has `id` first, and then `slice` if its rows belong to one. */
struct table {
	const char *name;
	const struct column *columns;
	bool is_absent_in_version_1;
};

extern const struct table schema_tables[TABLE_COUNT];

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

struct stored_wait {
	struct lock *lock;
	struct wait_row row;
};

struct stored_hold {
	struct lock *lock;
	struct hold_row row;
};

struct stored_activity {
	struct lock *lock;
	struct activity_row row;
};

struct stored_stuck_thread {
	uint32_t deadlock; /* numbers the deadlocks of a slice */
	enum deadlock_kind kind;
	struct stuck_thread row;
};

struct stored_timed_hold {
	struct lock *lock;
	struct timed_hold_row row;
};

struct stored_order_edge {
	uint32_t inversion; /* numbers the inversions of a slice */
	struct order_edge row;
};

/* A stack's list of frames, or a warning. */
struct stored_text {
	const char *text;
};
