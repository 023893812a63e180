/*
 * Sums a profile's rows, by the descriptors of their kinds.
 *
 * One hash table finds the rows of all kinds and all locks, so that a lock costs no table of its
 * own. That table owns the rows. The lists in locks and profiles point into its entries.
 */
#include <string.h>

#include "base/arithmetic.h"
#include "profile/index.h"
#include "profile/row_kinds.h"

/* In the table, an entry has only as much of `row` as its kind needs. */
struct entry {
	const struct row_kind *kind;
	uint32_t size_class;
	union any_row row;
};

static size_t column_size_bytes(const struct column *column)
{
	switch (column->kind) {
	case COLUMN_LETTER:
	case COLUMN_BOOL:
		return sizeof(char);
	case COLUMN_NAME:
	case COLUMN_U32:
	case COLUMN_I32:
		return sizeof(uint32_t);
	case COLUMN_HISTOGRAM:
		return sizeof(struct histogram);
	default:
		return sizeof(uint64_t);
	}
}

static guint entry_hash(const void *key)
{
	const struct entry *entry = key;
	uint64_t hash = index_hash_pointer(0, entry->kind);

	for (const struct column *column = entry->kind->columns; column->name; column++)
		if (column_is_reference(column))
			hash = index_hash_pointer(hash, *(void **)column_in(column, &entry->row));
	return hash;
}

/* All that a key points to is interned, so keys are compared by their bytes. */
static gboolean entry_equal(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->kind != b->kind || a->size_class != b->size_class)
		return false;
	for (const struct column *column = a->kind->columns; column->name; column++)
		if (column_is_key(column) &&
		    memcmp(column_in(column, &a->row), column_in(column, &b->row),
			   column_size_bytes(column)) != 0)
			return false;
	return true;
}

static void entry_destroy(void *data)
{
	struct entry *entry = data;

	row_clear(entry->kind, &entry->row);
	g_free(entry);
}

GHashTable *index_create_rows(void)
{
	return g_hash_table_new_full(entry_hash, entry_equal, entry_destroy, NULL);
}

union any_row row_borrow(const struct row_kind *kind, const void *row, struct lock *lock)
{
	union any_row copy;

	memcpy(&copy, row, kind->size_bytes);
	if (kind->owner == ROWS_OF_LOCK)
		*(struct lock **)column_in(kind->columns, &copy) = lock;
	return copy;
}

void row_clear(const struct row_kind *kind, void *row)
{
	for (const struct column *column = kind->columns; column->name; column++)
		if (column->kind == COLUMN_HISTOGRAM)
			g_free(((struct histogram *)column_in(column, row))->bins);
}

void row_erase_key(const struct row_kind *kind, void *row)
{
	for (const struct column *column = kind->columns; column->name; column++)
		if (column_is_key(column))
			memset(column_in(column, row), 0, column_size_bytes(column));
}

static void add_measures(const struct row_kind *kind, void *sum, const void *row)
{
	for (const struct column *column = kind->columns; column->name; column++) {
		void *to = column_in(column, sum);
		const void *more = column_in(column, row);

		if (column->kind == COLUMN_AMOUNT)
			*(uint64_t *)to += *(const uint64_t *)more;
		else if (column->kind == COLUMN_MOMENT)
			*(uint64_t *)to = MAX(*(uint64_t *)to, *(const uint64_t *)more);
		else if (column->kind == COLUMN_HISTOGRAM)
			histogram_merge(to, more);
	}
}

/* Adds an entry that has the given key, and has measured nothing yet. */
static struct entry *start_entry(struct profile *profile, struct lock *lock,
				 const struct entry *key)
{
	const struct row_kind *kind = key->kind;
	struct entry *entry = g_memdup2(key, offsetof(struct entry, row) + kind->size_bytes);

	for (const struct column *column = kind->columns; column->name; column++)
		if (!column_is_key(column))
			memset(column_in(column, &entry->row), 0, column_size_bytes(column));
	g_hash_table_add(profile->index->rows, entry);
	g_ptr_array_add(*row_list(kind, lock ? (void *)lock : profile), &entry->row);
	return entry;
}

void profile_add_row(struct profile *profile, const struct row_kind *kind, struct lock *lock,
		     const void *row)
{
	struct entry key = { kind, kind->size_class ? kind->size_class(row) : 0,
			     row_borrow(kind, row, lock) };

	/* Callers may pass texts as literals. */
	for (const struct column *column = kind->columns; column->name; column++) {
		const char **text =
			column->kind == COLUMN_TEXT ? column_in(column, &key.row) : NULL;

		if (text)
			*text = profile_string(profile, *text);
	}

	struct entry *entry = g_hash_table_lookup(profile->index->rows, &key);

	if (!entry)
		entry = start_entry(profile, lock, &key);
	add_measures(kind, &entry->row, row);
}

void rows_visit(enum row_owner owner, const void *lock_or_profile, row_visitor visit, void *context)
{
	for (const struct row_kind *const *kind = row_kinds; *kind; kind++) {
		if ((*kind)->owner != owner)
			continue;

		const GPtrArray *rows = *row_list(*kind, lock_or_profile);

		for (guint i = 0; i < rows->len; i++)
			visit(context, *kind, rows->pdata[i]);
	}
}

void profile_visit_rows(const struct profile *profile, row_visitor visit, void *context)
{
	for (guint i = 0; i < profile->locks->len; i++)
		rows_visit(ROWS_OF_LOCK, profile->locks->pdata[i], visit, context);
	rows_visit(ROWS_OF_PROFILE, profile, visit, context);
	rows_visit(ROWS_OF_SUMMARY, profile, visit, context);
}

void profile_add_wait(struct profile *profile, struct lock *lock, const struct wait_row *row)
{
	profile_add_row(profile, &wait_rows, lock, row);
}

void profile_add_hold(struct profile *profile, struct lock *lock, const struct hold_row *row)
{
	profile_add_row(profile, &hold_rows, lock, row);
}

void profile_add_activity(struct profile *profile, struct lock *lock,
			  const struct activity_row *row)
{
	profile_add_row(profile, &activity_rows, lock, row);
}

void profile_add_timed_hold(struct profile *profile, struct lock *lock,
			    const struct timed_hold_row *row)
{
	profile_add_row(profile, &timed_hold_rows, lock, row);
}

void profile_add_time(struct profile *profile, const struct time_row *row)
{
	profile_add_row(profile, &time_rows, NULL, row);
}

void profile_add_usage(struct profile *profile, const struct usage_row *row)
{
	profile_add_row(profile, &usage_rows, NULL, row);
}

static int longest_first(const void *left, const void *right)
{
	const struct long_wait *a = left, *b = right;

	return descending(a->wait_ns, b->wait_ns);
}

void profile_add_long_wait(struct profile *profile, const struct long_wait *wait)
{
	g_array_append_vals(profile->long_waits, wait, 1);
	if (profile->long_waits->len == 2 * LONG_WAITS_KEPT) {
		g_array_sort(profile->long_waits, longest_first);
		g_array_set_size(profile->long_waits, LONG_WAITS_KEPT);
	}
}
