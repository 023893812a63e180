/*
 * Describes one member of a struct, so that code can work on a row without knowing its type. A
 * list of columns drives the summing and copying of rows (profile/row_kinds.h), and the writing and
 * reading of recordings (store/schema.h).
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>

/* The comments give the type in memory. */
enum column_kind {
	COLUMN_TEXT,	/* const char * */
	COLUMN_LIST,	/* const char *: a JSON list of integers, or of pairs of them */
	COLUMN_NAME,	/* an enum, stored as its name */
	COLUMN_LETTER,	/* char */
	COLUMN_BOOL,	/* bool */
	COLUMN_U32,	/* uint32_t */
	COLUMN_I32,	/* int32_t */
	COLUMN_ADDRESS, /* uint64_t, stored as the signed number with the same bits */
	COLUMN_THREAD,	/* const struct thread *, stored as the id of its row */
	COLUMN_STACK,	/* const struct stack *, likewise */
	COLUMN_LOCK,	/* struct lock *, likewise */
	/* The kinds above make up a row's key, and those below are what it measures. */
	COLUMN_AMOUNT,	  /* uint64_t that is added up */
	COLUMN_MOMENT,	  /* uint64_t that is not: when rows merge, the greater one stays */
	COLUMN_HISTOGRAM, /* struct histogram, stored as a list of pairs */
};

struct column {
	const char *name; /* as in a recording; NULL ends a list of columns */
	enum column_kind kind;
	size_t offset;
	bool nullable;
	const char *const *names; /* with COLUMN_NAME */
	unsigned name_count;
	bool open;	    /* a name that this version does not know reads as the last */
	int since_version;  /* recordings of older formats lack it; 0 if all have it */
	const char *before; /* the SQL expression that stands for it in those */
};

/* For lists of columns. Define ROW as the tag of the struct that they describe. */
#define AT(member) .offset = offsetof(struct ROW, member)
#define SINCE(version, expression) .since_version = (version), .before = (expression)
#define NAMES(array) .names = (array), .name_count = G_N_ELEMENTS(array)

static inline bool column_is_key(const struct column *column)
{
	return column->kind < COLUMN_AMOUNT;
}

/* Whether it points to something that a profile has interned. */
static inline bool column_is_reference(const struct column *column)
{
	return column->kind >= COLUMN_THREAD && column->kind <= COLUMN_LOCK;
}

/* The address of the column's value in a row. */
static inline void *column_in(const struct column *column, const void *row)
{
	return (char *)row + column->offset;
}
