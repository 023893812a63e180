/*
 * A recording has no indexes. Each table of a slice's rows is read once from start to end, all of
 * them in step, and what the rows refer to is looked up by id.
 */
#include "store/reader.h"

#include <inttypes.h>
#include <string.h>

#include "store/cells.h"
#include "store/database.h"

struct cursor {
	sqlite3_stmt *select;
	struct cell_sums sums;
	int64_t id; /* of the current row; 0 before the first */
	int64_t slice;
	bool ended;
	GHashTable *found; /* by id: what a look-up gave, in the slice being read */
};

struct reader {
	char *path;
	sqlite3 *db;
	struct cursor cursors[TABLE_COUNT];
	struct contents contents;
	GStringChunk *strings; /* of the contents */
	struct profile *slice; /* the one being read */
	GError *error;	       /* the first */
};

/* A row of any table that belongs to a slice. */
union row {
	union any_row summed;
	struct long_wait long_wait;
	struct stored_stuck_thread stuck;
	struct stall stall;
	struct stored_order_edge order_edge;
	struct stored_text warning;
};

static bool refuse(struct reader *reader, enum table_id table, int64_t id, const char *fault,
		   const char *column)
{
	g_autofree char *cause = g_strdup_printf("row %" PRId64 " of table %s %s%s", id,
						 schema_tables[table].name, fault, column);

	return !reader->error && database_fail_damaged(reader->path, cause, &reader->error);
}

static bool refuse_value(struct reader *reader, enum table_id table, const char *column)
{
	return refuse(reader, table, reader->cursors[table].id, "has a bad ", column);
}

/* False at the end, or after an error. */
static bool step(struct reader *reader, enum table_id table)
{
	int result = reader->error ? SQLITE_DONE : sqlite3_step(reader->cursors[table].select);

	if (result != SQLITE_ROW && result != SQLITE_DONE)
		database_fail(reader->path, reader->db, &reader->error);
	return result == SQLITE_ROW;
}

/* Ids must rise: pages that are linked many times could make a small table endless. */
static bool advance(struct reader *reader, enum table_id table)
{
	struct cursor *cursor = &reader->cursors[table];

	cursor->ended = cursor->ended || !step(reader, table);
	if (cursor->ended)
		return false;

	int64_t id = sqlite3_column_int64(cursor->select, CELL_ID);
	int64_t slice = sqlite3_column_int64(cursor->select, CELL_SLICE);

	if (id <= cursor->id || slice < cursor->slice || (schema_is_sliced(table) && !slice))
		return refuse(reader, table, id, "is out of order", "");
	cursor->id = id;
	cursor->slice = slice;
	return true;
}

/* `row` must be zeroed. */
static bool read_values(struct reader *reader, enum table_id table, void *row)
{
	struct cursor *cursor = &reader->cursors[table];
	const struct column *wrong = cells_read(cursor->select, table, &cursor->sums, row);

	return !wrong || refuse_value(reader, table, wrong->name);
}

static bool look_up(struct reader *reader, enum table_id table, int64_t id, void *row)
{
	struct cursor *cursor = &reader->cursors[table];

	cursor->id = id;
	sqlite3_reset(cursor->select);
	sqlite3_bind_int64(cursor->select, 1, id);
	if (!step(reader, table))
		return refuse(reader, table, id, "is missing", "");
	return read_values(reader, table, row);
}

static void *find_cached(const struct reader *reader, enum table_id table, int64_t id)
{
	return g_hash_table_lookup(reader->cursors[table].found, GSIZE_TO_POINTER(id));
}

static const void *cache(struct reader *reader, enum table_id table, int64_t id, const void *found)
{
	g_hash_table_insert(reader->cursors[table].found, GSIZE_TO_POINTER(id), (void *)found);
	return found;
}

static const struct thread *find_thread(struct reader *reader, int64_t id)
{
	const struct thread *known = find_cached(reader, TABLE_THREADS, id);
	struct thread thread = { 0 };

	if (known || !look_up(reader, TABLE_THREADS, id, &thread))
		return known;
	return cache(reader, TABLE_THREADS, id, profile_thread(reader->slice, &thread));
}

static const struct frame *find_frame(struct reader *reader, int64_t id)
{
	const struct frame *known = find_cached(reader, TABLE_FRAMES, id);
	struct frame frame = { 0 };

	if (known || !look_up(reader, TABLE_FRAMES, id, &frame))
		return known;
	return cache(reader, TABLE_FRAMES, id, profile_frame(reader->slice, &frame));
}

static const struct stack *find_stack(struct reader *reader, int64_t id)
{
	const struct stack *known = find_cached(reader, TABLE_STACKS, id);
	struct stored_text list = { 0 };

	if (known || !look_up(reader, TABLE_STACKS, id, &list))
		return known;

	g_autoptr(GArray) ids = cells_parse_list(list.text, 1);

	if (!ids) {
		refuse_value(reader, TABLE_STACKS, "list of frames");
		return NULL;
	}

	g_autofree const struct frame **frames = g_new(const struct frame *, ids->len);

	for (guint i = 0; i < ids->len; i++) {
		frames[i] = find_frame(reader, g_array_index(ids, int64_t, i));
		if (!frames[i])
			return NULL;
	}
	return cache(reader, TABLE_STACKS, id, profile_stack_of(reader->slice, frames, ids->len));
}

static bool add_mappings(struct lock *lock, const char *list)
{
	g_autoptr(GArray) numbers = cells_parse_list(list, 2);

	for (guint i = 0; numbers && i < numbers->len; i += 2) {
		int64_t pid = g_array_index(numbers, int64_t, i);

		if (pid < 0 || pid > UINT32_MAX ||
		    (lock->mappings && lock->mappings->len > SCHEMA_LIST_ITEMS))
			return false;
		profile_add_mapping(lock, pid, g_array_index(numbers, int64_t, i + 1));
	}
	return numbers;
}

static const struct lock *find_lock(struct reader *reader, int64_t id)
{
	struct lock *lock = find_cached(reader, TABLE_LOCKS, id);
	struct stored_lock stored = { 0 };

	if (lock || !look_up(reader, TABLE_LOCKS, id, &stored))
		return lock;
	lock = profile_lock(reader->slice, &stored.info);
	if (stored.mappings && !add_mappings(lock, stored.mappings))
		refuse_value(reader, TABLE_LOCKS, "list of mappings");
	return cache(reader, TABLE_LOCKS, id, lock);
}

static bool read_references(struct reader *reader, enum table_id table, void *row)
{
	const struct column *columns = schema_tables[table].columns;

	for (int i = 0; columns[i].name; i++) {
		enum column_kind kind = columns[i].kind;

		if (!column_is_reference(&columns[i]))
			continue;

		const void **at = column_in(&columns[i], row);
		int64_t id = sqlite3_column_int64(reader->cursors[table].select, CELL_FIRST + i);

		if (id && kind == COLUMN_THREAD)
			*at = find_thread(reader, id);
		else if (id && kind == COLUMN_STACK)
			*at = find_stack(reader, id);
		else if (id)
			*at = find_lock(reader, id);
	}
	return !reader->error;
}

/* The number of the deadlock or the inversion that a row is a part of. */
static uint32_t group_number(enum table_id table, const union row *row)
{
	return table == TABLE_ORDER_EDGES ? row->order_edge.inversion : row->stuck.deadlock;
}

/* Rows with one number follow one another, and make one deadlock or inversion. */
static void add_groups(struct profile *slice, enum table_id table, const GArray *rows)
{
	bool are_edges = table == TABLE_ORDER_EDGES;
	g_autoptr(GArray) parts = g_array_new(
		false, false, are_edges ? sizeof(struct order_edge) : sizeof(struct stuck_thread));

	for (guint i = 0; i < rows->len; i++) {
		const union row *row = &g_array_index(rows, union row, i);

		g_array_append_vals(
			parts, are_edges ? (const void *)&row->order_edge.row : &row->stuck.row, 1);
		if (i + 1 < rows->len && group_number(table, row + 1) == group_number(table, row))
			continue;
		if (are_edges)
			profile_add_inversion(slice, (void *)parts->data, parts->len);
		else
			profile_add_deadlock(slice, row->stuck.kind, (void *)parts->data,
					     parts->len);
		g_array_set_size(parts, 0);
	}
}

/* A recording has only the text, so this is the one place that tells a gap by its title. */
static void add_warning(struct profile *slice, const char *text)
{
	struct warning warning = { GAP_NONE, text };

	for (enum gap gap = GAP_NONE + 1; gap < GAP_COUNT; gap++)
		if (g_str_has_prefix(text, gap_titles[gap]))
			warning.gap = gap;
	profile_add_warning(slice, &warning);
}

/* Rows that are only parts of a deadlock or an inversion are left in `parts`. */
static void add_row(struct profile *slice, enum table_id table, const union row *row, GArray *parts)
{
	const struct row_kind *kind = schema_tables[table].rows;

	if (kind)
		profile_add_row(slice, kind, row_lock(kind, row), row);
	else if (table == TABLE_LONG_WAITS)
		profile_add_long_wait(slice, &row->long_wait);
	else if (table == TABLE_STUCK_THREADS || table == TABLE_ORDER_EDGES)
		g_array_append_vals(parts, row, 1);
	else if (table == TABLE_STALLS)
		g_array_append_val(slice->stalls, row->stall);
	else
		add_warning(slice, row->warning.text);
}

/*
 * Files that were written without a log can have rows beyond the last slice after a kill. A damaged
 * number must not hide the rows after it.
 */
static void pass_unfinished_rows(struct reader *reader, enum table_id table)
{
	if (reader->contents.complete)
		refuse_value(reader, table, "slice");
	while (advance(reader, table))
		;
}

/* Leaves the cursor at the first row of a later slice. */
static void read_rows(struct reader *reader, enum table_id table, int64_t slice_id)
{
	g_autoptr(GArray) parts = g_array_new(false, false, sizeof(union row));
	const struct cursor *cursor = &reader->cursors[table];

	while (cursor->slice < slice_id && advance(reader, table))
		;
	while (!reader->error && !cursor->ended && cursor->slice == slice_id) {
		union row row;

		memset(&row, 0, sizeof(row));
		if (read_values(reader, table, &row) && read_references(reader, table, &row))
			add_row(reader->slice, table, &row, parts);
		if (schema_tables[table].rows)
			row_clear(schema_tables[table].rows, &row);
		advance(reader, table);
	}
	add_groups(reader->slice, table, parts);
	if (!cursor->ended && cursor->slice > reader->contents.spans->len)
		pass_unfinished_rows(reader, table);
}

struct profile *reader_slice(struct reader *reader, uint32_t index, GError **error)
{
	const struct stored_trace *trace = &reader->contents.trace;
	g_autoptr(profile_t) slice = profile_create(trace->mode);

	slice->target = profile_string(slice, trace->target);
	slice->host = profile_string(slice, trace->host);
	slice->epoch_ns = trace->epoch_ns;
	reader->slice = slice;
	look_up(reader, TABLE_SLICES, index + 1, slice);
	for (int table = 0; table < TABLE_COUNT; table++)
		g_hash_table_remove_all(reader->cursors[table].found);
	for (int table = TABLE_WAITS; table < TABLE_COUNT; table++)
		read_rows(reader, table, index + 1);
	reader->slice = NULL;
	if (!reader->error)
		return g_steal_pointer(&slice);
	g_propagate_error(error, g_error_copy(reader->error));
	return NULL;
}

static bool prepare(struct reader *reader)
{
	int version = database_version(reader->db);

	for (int table = 0; table < TABLE_COUNT; table++) {
		struct cursor *cursor = &reader->cursors[table];
		g_autofree char *sql = schema_select(table, version,
						     schema_is_sliced(table) ? "ORDER BY rowid"
									     : "WHERE rowid = ?");

		cursor->found = g_hash_table_new(NULL, NULL);
		if (sqlite3_prepare_v2(reader->db, sql, -1, &cursor->select, NULL))
			return database_fail(reader->path, reader->db, &reader->error);
	}
	return true;
}

static const char *keep(struct reader *reader, const char *text)
{
	return text ? g_string_chunk_insert(reader->strings, text) : NULL;
}

static bool read_contents(struct reader *reader)
{
	struct contents *contents = &reader->contents;
	struct stored_progress progress = { 0 };

	if (!look_up(reader, TABLE_PROGRESS, 1, &progress) ||
	    !look_up(reader, TABLE_TRACE, 1, &contents->trace))
		return false;
	if (!progress.slices)
		return refuse_value(reader, TABLE_PROGRESS, "count of slices");
	contents->complete = progress.complete;
	contents->lacks_log = database_lacks_log(reader->db);
	contents->trace.target = keep(reader, contents->trace.target);
	contents->trace.host = keep(reader, contents->trace.host);
	contents->trace.kernel = keep(reader, contents->trace.kernel);
	for (int64_t id = 1; id <= progress.slices; id++) {
		struct profile summary = { 0 };

		if (!look_up(reader, TABLE_SLICES, id, &summary))
			return false;
		g_array_append_vals(contents->spans,
				    &(struct span){ summary.start_ns, profile_span_ns(&summary) },
				    1);
	}
	reader->cursors[TABLE_SLICES].sums = (struct cell_sums){ 0 };
	return true;
}

struct reader *reader_open(const char *path, GError **error)
{
	g_autoptr(reader_t) reader = g_new0(struct reader, 1);

	reader->path = g_strdup(path);
	reader->strings = g_string_chunk_new(256);
	reader->contents.spans = g_array_new(false, false, sizeof(struct span));
	reader->db = database_open(path, &reader->error);
	if (reader->db && prepare(reader) && read_contents(reader))
		return g_steal_pointer(&reader);
	g_propagate_error(error, g_steal_pointer(&reader->error));
	return NULL;
}

void reader_destroy(struct reader *reader)
{
	for (int table = 0; table < TABLE_COUNT; table++) {
		sqlite3_finalize(reader->cursors[table].select);
		g_clear_pointer(&reader->cursors[table].found, g_hash_table_unref);
	}
	sqlite3_close(reader->db);
	g_array_unref(reader->contents.spans);
	g_string_chunk_free(reader->strings);
	g_clear_error(&reader->error);
	g_free(reader->path);
	g_free(reader);
}

const struct contents *reader_contents(const struct reader *reader)
{
	return &reader->contents;
}
