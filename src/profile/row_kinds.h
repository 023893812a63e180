/*
 * The kinds of row that a profile sums, each with one descriptor. Hashing, merging, copying,
 * trimming, scaling and storing are written once, and go by these descriptors.
 *
 * Two rows of one kind merge if their key columns are equal. Every kind has a thread and a stack,
 * and the first column of each type is the one that trimming gives up. A row that belongs to a
 * lock has that lock as its first column.
 */
#pragma once

#include "profile/column.h"
#include "profile/profile.h"

/* Where a kind's rows are listed, and what they are copied along with. */
enum row_owner {
	ROWS_OF_LOCK,
	ROWS_OF_PROFILE,
	ROWS_OF_SUMMARY, /* also in the profile, but filters keep them and trimming drops none */
};

struct row_kind {
	size_t size_bytes;
	enum row_owner owner;
	size_t list_offset; /* of its GPtrArray, in struct lock or struct profile */
	/* Trimming keeps the rows for which these amounts add up to the most. 0 ends the list. */
	size_t weight_offsets[2];
	bool is_detail; /* trimming drops such rows before any that measure waiting */
	/* Counts a row that trimming drops. It may be NULL. */
	void (*count_lost)(const void *row, struct lost *lost);
	/*
	 * Keeps rows with equal keys apart. It must not change as like rows merge, and may be NULL.
	 */
	uint32_t (*size_class)(const void *row);
	struct column columns[];
};

extern const struct row_kind wait_rows, hold_rows, activity_rows, timed_hold_rows, time_rows,
	usage_rows, census_rows, step_rows;
/* All of those, up to a NULL. */
extern const struct row_kind *const row_kinds[];

/* Has room for a row of any kind. */
union any_row {
	struct wait_row wait;
	struct hold_row hold;
	struct activity_row activity;
	struct timed_hold_row timed_hold;
	struct time_row time;
	struct usage_row usage;
	struct census_row census;
	struct step_row step;
};

/* `owner` is a struct lock for ROWS_OF_LOCK, and else a struct profile. */
static inline GPtrArray **row_list(const struct row_kind *kind, const void *owner)
{
	return G_STRUCT_MEMBER_P(owner, kind->list_offset);
}

/* Returns NULL for a row that is the profile's own. */
static inline struct lock *row_lock(const struct row_kind *kind, const void *row)
{
	return kind->owner == ROWS_OF_LOCK ? *(struct lock **)column_in(kind->columns, row) : NULL;
}

/*
 * Returns a copy of the row that belongs to `lock`, if its kind has one. It shares any histogram.
 */
union any_row row_borrow(const struct row_kind *kind, const void *row, struct lock *lock);
/* Frees the histograms of a row. */
void row_clear(const struct row_kind *kind, void *row);
/* Sets each key column to zero. */
void row_erase_key(const struct row_kind *kind, void *row);

/* Does what profile_add_wait() and its like do, for any kind. `lock` is NULL if it has none. */
void profile_add_row(struct profile *profile, const struct row_kind *kind, struct lock *lock,
		     const void *row);

/* A visitor may change a row's amounts, but not its key. */
typedef void (*row_visitor)(void *context, const struct row_kind *kind, void *row);

/* Visits the rows of a lock, or those that a profile itself lists under that `owner`. */
void rows_visit(enum row_owner owner, const void *lock_or_profile, row_visitor visit,
		void *context);
/* Visits every row: those of each lock, then the profile's own, then its summary's. */
void profile_visit_rows(const struct profile *profile, row_visitor visit, void *context);
