/*
 * Checks each value against its column's type and range as it is read. Amounts are also added up
 * over the whole table, so that no later sum can overflow.
 *
 * Lists are JSON, and are parsed here and not by json-c. Every row of waits has one, and json-c
 * allocates an object for each number: with it, a report on 200,000 such rows takes over twice the
 * CPU time.
 */
#include "store/cells.h"

#include <errno.h>
#include <string.h>

#include "bpf/abi/bucket.h"

/* Over a century, and four of them still add up. */
#define MOST_SUM ((INT64_C(1) << 62) - 1)
/* Bins are signed, and those of many files are added up. */
#define MOST_ACQUISITIONS (INT64_C(1) << 48)

static bool skip(const char **at, char expected)
{
	*at += strspn(*at, " ");
	if (**at != expected)
		return false;
	++*at;
	return true;
}

static bool parse_item(const char **at, unsigned width, GArray *numbers)
{
	if (width > 1 && !skip(at, '['))
		return false;
	for (unsigned i = 0; i < width; i++) {
		char *end;

		if (i && !skip(at, ','))
			return false;
		errno = 0;

		int64_t number = g_ascii_strtoll(*at, &end, 10);

		if (errno || end == *at)
			return false;
		g_array_append_val(numbers, number);
		*at = end;
	}
	return width == 1 || skip(at, ']');
}

GArray *cells_parse_list(const char *text, unsigned width)
{
	g_autoptr(GArray) numbers = g_array_new(false, false, sizeof(int64_t));

	if (!skip(&text, '['))
		return NULL;
	for (unsigned items = 0; !skip(&text, ']'); items++)
		if (items == SCHEMA_LIST_ITEMS || (items && !skip(&text, ',')) ||
		    !parse_item(&text, width, numbers))
			return NULL;
	return *text ? NULL : g_steal_pointer(&numbers);
}

static bool read_histogram(const char *text, uint64_t *sum, struct histogram *histogram)
{
	g_autoptr(GArray) numbers = cells_parse_list(text, 2);

	for (guint i = 0; numbers && i < numbers->len; i += 2) {
		int64_t bucket = g_array_index(numbers, int64_t, i);
		int64_t count = g_array_index(numbers, int64_t, i + 1);

		/* Some recordings have a time just under 0, which has wrapped round. */
		if (bucket == bucket_of(UINT64_MAX))
			bucket = 0;
		/* The buckets above that of the longest time begin at times that overflow. */
		if (bucket < 0 || bucket > bucket_of(INT64_MAX) || count < -MOST_ACQUISITIONS ||
		    count > MOST_ACQUISITIONS)
			return false;
		*sum += ABS(count);
		if (*sum > MOST_ACQUISITIONS)
			return false;
		histogram_add(histogram, bucket, count);
	}
	return numbers;
}

static bool read_name(const struct column *column, const char *text, unsigned *value)
{
	for (*value = 0; *value < column->name_count; ++*value)
		if (!strcmp(column->names[*value], text))
			return true;
	*value = column->name_count - 1;
	return column->open;
}

static bool read_text(const struct column *column, const char *text, uint64_t *sum, void *at)
{
	switch (column->kind) {
	case COLUMN_TEXT:
	case COLUMN_LIST:
		*(const char **)at = text;
		return column->kind == COLUMN_LIST || strlen(text) <= SCHEMA_TEXT_BYTES;
	case COLUMN_NAME:
		return read_name(column, text, at);
	case COLUMN_LETTER:
		*(char *)at = *text;
		return g_ascii_isalpha(*text) && !text[1];
	case COLUMN_HISTOGRAM:
		return read_histogram(text, sum, at);
	default:
		return false;
	}
}

static bool read_number(const struct column *column, int64_t number, uint64_t *sum, void *at)
{
	switch (column->kind) {
	case COLUMN_BOOL:
		*(bool *)at = number;
		return number == 0 || number == 1;
	case COLUMN_U32:
		*(uint32_t *)at = number;
		return number >= 0 && number <= UINT32_MAX;
	case COLUMN_I32:
		*(int32_t *)at = (int32_t)number;
		return number >= INT32_MIN && number <= INT32_MAX;
	case COLUMN_AMOUNT:
		*(uint64_t *)at = number;
		*sum += number;
		return number >= 0 && *sum <= MOST_SUM;
	case COLUMN_MOMENT:
	case COLUMN_ADDRESS:
		*(uint64_t *)at = number;
		return number >= 0 || column->kind == COLUMN_ADDRESS;
	case COLUMN_THREAD:
	case COLUMN_STACK:
	case COLUMN_LOCK:
		return number > 0;
	default:
		return false;
	}
}

static bool read_cell(sqlite3_stmt *select, int index, const struct column *column, uint64_t *sum,
		      void *at)
{
	const char *text;

	switch (sqlite3_column_type(select, index)) {
	case SQLITE_NULL:
		return column->nullable;
	case SQLITE_INTEGER:
		return read_number(column, sqlite3_column_int64(select, index), sum, at);
	case SQLITE_TEXT:
		text = (const char *)sqlite3_column_text(select, index);
		return text && read_text(column, text, sum, at);
	default:
		return false;
	}
}

const struct column *cells_read(sqlite3_stmt *select, enum table_id table, struct cell_sums *sums,
				void *row)
{
	const struct column *columns = schema_tables[table].columns;

	for (int i = 0; columns[i].name; i++) {
		g_assert(i < CELLS_LIMIT);
		if (!read_cell(select, CELL_FIRST + i, &columns[i], &sums->of_column[i],
			       column_in(&columns[i], row)))
			return &columns[i];
	}
	return NULL;
}
