/*
 * Binds each row to its table's INSERT, column by column. The threads, frames, stacks and locks
 * that a row refers to are inserted first. Slices share those: each is known by its pointer within
 * a slice, and by its contents from one slice to the next.
 */
#include "store/encoder.h"

#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

#include "store/schema.h"

/* Beyond this, threads, frames, stacks and locks are forgotten, and stored again if they return. */
#define MEMORY_BYTES (16 << 20)
#define ENTRY_OVERHEAD_BYTES 64

struct encoder {
	sqlite3 *db;
	sqlite3_stmt *inserts[TABLE_COUNT];
	int result;
	uint32_t slice;
	GHashTable *ids_by_pointer; /* of this slice */
	GHashTable *ids_by_content; /* the keys are INSERT statements with their values */
	size_t remembered_bytes;
};

struct encoder *encoder_create(void)
{
	struct encoder *encoder = g_new0(struct encoder, 1);

	encoder->ids_by_pointer = g_hash_table_new(NULL, NULL);
	encoder->ids_by_content =
		g_hash_table_new_full(g_str_hash, g_str_equal, sqlite3_free, NULL);
	return encoder;
}

void encoder_release(struct encoder *encoder)
{
	for (int table = 0; table < TABLE_COUNT; table++)
		g_clear_pointer(&encoder->inserts[table], sqlite3_finalize);
}

void encoder_destroy(struct encoder *encoder)
{
	encoder_release(encoder);
	g_hash_table_unref(encoder->ids_by_pointer);
	g_hash_table_unref(encoder->ids_by_content);
	g_free(encoder);
}

static void keep_first_error(struct encoder *encoder, int result)
{
	if (encoder->result == SQLITE_OK && result != SQLITE_DONE)
		encoder->result = result;
}

static char *histogram_text(const struct histogram *histogram)
{
	GString *text = g_string_new("[");

	for (uint32_t i = 0; i < histogram->length; i++)
		if (histogram->bins[i].count)
			g_string_append_printf(text, "%s[%u,%" PRId64 "]", text->len > 1 ? "," : "",
					       histogram->bins[i].bucket, histogram->bins[i].count);
	return g_string_free(g_string_append_c(text, ']'), false);
}

static int bind_text(sqlite3_stmt *insert, int index, const char *text, size_t limit_bytes)
{
	return sqlite3_bind_text(insert, index, text, text ? (int)strnlen(text, limit_bytes) : 0,
				 SQLITE_STATIC);
}

static int64_t known_id(const struct encoder *encoder, const void *pointer)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(encoder->ids_by_pointer, pointer));
}

static int bind(const struct encoder *encoder, sqlite3_stmt *insert, int index,
		const struct column *column, const void *at)
{
	switch (column->kind) {
	case COLUMN_TEXT:
		return bind_text(insert, index, *(const char *const *)at, SCHEMA_TEXT_BYTES);
	case COLUMN_LIST:
		return bind_text(insert, index, *(const char *const *)at, SCHEMA_ROW_BYTES);
	case COLUMN_NAME:
		return bind_text(insert, index, column->names[*(const unsigned *)at],
				 SCHEMA_TEXT_BYTES);
	case COLUMN_LETTER:
		return bind_text(insert, index, at, 1);
	case COLUMN_HISTOGRAM:
		return sqlite3_bind_text(insert, index, histogram_text(at), -1, g_free);
	case COLUMN_BOOL:
		return sqlite3_bind_int(insert, index, *(const bool *)at);
	case COLUMN_U32:
		return sqlite3_bind_int64(insert, index, *(const uint32_t *)at);
	case COLUMN_I32:
		return sqlite3_bind_int(insert, index, *(const int32_t *)at);
	case COLUMN_THREAD:
	case COLUMN_STACK:
	case COLUMN_LOCK:
		if (!*(const void *const *)at)
			return sqlite3_bind_null(insert, index);
		return sqlite3_bind_int64(insert, index,
					  known_id(encoder, *(const void *const *)at));
	default:
		return sqlite3_bind_int64(insert, index, *(const int64_t *)at);
	}
}

/* All that the row refers to must have its id. */
static void bind_row(struct encoder *encoder, enum table_id table, const void *row)
{
	sqlite3_stmt *insert = encoder->inserts[table];
	int index = 1;

	if (schema_is_sliced(table))
		keep_first_error(encoder, sqlite3_bind_int64(insert, index++, encoder->slice));
	for (const struct column *column = schema_tables[table].columns; column->name; column++)
		keep_first_error(encoder,
				 bind(encoder, insert, index++, column, column_in(column, row)));
}

static void execute(struct encoder *encoder, enum table_id table)
{
	if (encoder->result == SQLITE_OK)
		keep_first_error(encoder, sqlite3_step(encoder->inserts[table]));
	sqlite3_reset(encoder->inserts[table]);
}

/* Gives `pointer` the id of an equal row of an earlier slice, or else of a new one. */
static void share(struct encoder *encoder, enum table_id table, const void *row,
		  const void *pointer)
{
	bind_row(encoder, table, row);

	char *content = sqlite3_expanded_sql(encoder->inserts[table]);
	void *id = content ? g_hash_table_lookup(encoder->ids_by_content, content) : NULL;

	if (!content) {
		keep_first_error(encoder, SQLITE_NOMEM);
	} else if (id) {
		sqlite3_free(content);
	} else {
		execute(encoder, table);
		id = GSIZE_TO_POINTER(sqlite3_last_insert_rowid(encoder->db));
		encoder->remembered_bytes += strlen(content) + ENTRY_OVERHEAD_BYTES;
		g_hash_table_insert(encoder->ids_by_content, content, id);
	}
	g_hash_table_insert(encoder->ids_by_pointer, (void *)pointer, id);
}

static void share_stack(struct encoder *encoder, const struct stack *stack)
{
	g_autoptr(GString) list = g_string_new("[");

	for (uint32_t i = 0; i < MIN(stack->depth, SCHEMA_LIST_ITEMS); i++) {
		const struct frame *frame = stack->frames[i];

		if (!known_id(encoder, frame))
			share(encoder, TABLE_FRAMES, frame, frame);
		g_string_append_printf(list, "%s%" PRId64, i ? "," : "", known_id(encoder, frame));
	}
	g_string_append_c(list, ']');
	share(encoder, TABLE_STACKS, &(struct stored_text){ list->str }, stack);
}

static void share_lock(struct encoder *encoder, const struct lock *lock)
{
	g_autoptr(GString) list = g_string_new("[");
	guint count = lock->mappings ? MIN(lock->mappings->len, SCHEMA_LIST_ITEMS) : 0;

	for (guint i = 0; i < count; i++) {
		const struct lock_mapping *mapping =
			&g_array_index(lock->mappings, struct lock_mapping, i);

		g_string_append_printf(list, "%s[%u,%" PRId64 "]", i ? "," : "", mapping->pid,
				       (int64_t)mapping->address);
	}
	g_string_append_c(list, ']');
	share(encoder, TABLE_LOCKS, &(struct stored_lock){ lock->info, count ? list->str : NULL },
	      lock);
}

static void share_references(struct encoder *encoder, enum table_id table, const void *row)
{
	for (const struct column *column = schema_tables[table].columns; column->name; column++) {
		if (!column_is_reference(column))
			continue;

		const void *pointer = G_STRUCT_MEMBER(const void *, row, column->offset);

		if (!pointer || known_id(encoder, pointer))
			continue;
		if (column->kind == COLUMN_THREAD)
			share(encoder, TABLE_THREADS, pointer, pointer);
		else if (column->kind == COLUMN_STACK)
			share_stack(encoder, pointer);
		else
			share_lock(encoder, pointer);
	}
}

static void add(struct encoder *encoder, enum table_id table, const void *row)
{
	share_references(encoder, table, row);
	bind_row(encoder, table, row);
	execute(encoder, table);
}

static void add_row(void *encoder, const struct row_kind *kind, void *row)
{
	enum table_id table = 0;

	while (table < TABLE_COUNT && schema_tables[table].rows != kind)
		table++;
	g_assert(table < TABLE_COUNT);
	add(encoder, table, row);
}

static void add_deadlock(struct encoder *encoder, uint32_t number, const struct deadlock *deadlock)
{
	for (guint i = 0; i < deadlock->threads->len; i++)
		add(encoder, TABLE_STUCK_THREADS,
		    &(struct stored_stuck_thread){
			    number, deadlock->kind,
			    g_array_index(deadlock->threads, struct stuck_thread, i) });
}

static void add_inversion(struct encoder *encoder, uint32_t number, const GArray *inversion)
{
	for (guint i = 0; i < inversion->len; i++)
		add(encoder, TABLE_ORDER_EDGES,
		    &(struct stored_order_edge){ number, *inversion_edge(inversion, i) });
}

static void prepare_inserts(struct encoder *encoder)
{
	for (int table = 0; table < TABLE_COUNT; table++) {
		g_autofree char *insert = schema_insert(table);

		keep_first_error(encoder, sqlite3_prepare_v2(encoder->db, insert, -1,
							     &encoder->inserts[table], NULL));
	}
}

static void create_tables(struct encoder *encoder)
{
	for (int table = 0; table < TABLE_COUNT; table++) {
		g_autofree char *create = schema_create(table);

		keep_first_error(encoder, sqlite3_exec(encoder->db, create, NULL, NULL, NULL));
	}
}

static void add_trace(struct encoder *encoder, const struct profile *first)
{
	struct utsname system = { 0 };

	uname(&system);
	add(encoder, TABLE_PROGRESS, &(struct stored_progress){ 0 });
	add(encoder, TABLE_TRACE,
	    &(struct stored_trace){ first->mode, first->target, first->epoch_ns,
				    first->host ?: system.nodename, system.release });
}

int encoder_add(struct encoder *encoder, sqlite3 *db, const struct profile *slice)
{
	encoder->db = db;
	if (!encoder->slice)
		create_tables(encoder);
	if (!encoder->inserts[0])
		prepare_inserts(encoder);
	if (encoder->result != SQLITE_OK)
		return encoder->result;
	if (!encoder->slice)
		add_trace(encoder, slice);
	encoder->slice++;
	profile_visit_rows(slice, add_row, encoder);
	for (guint i = 0; i < slice->long_waits->len; i++)
		add(encoder, TABLE_LONG_WAITS,
		    &g_array_index(slice->long_waits, struct long_wait, i));
	for (guint i = 0; i < slice->deadlocks->len; i++)
		add_deadlock(encoder, i + 1, slice->deadlocks->pdata[i]);
	for (guint i = 0; i < slice->inversions->len; i++)
		add_inversion(encoder, i + 1, slice->inversions->pdata[i]);
	for (guint i = 0; i < slice->stalls->len; i++)
		add(encoder, TABLE_STALLS, &g_array_index(slice->stalls, struct stall, i));
	for (guint i = 0; i < slice->warnings->len; i++)
		add(encoder, TABLE_WARNINGS,
		    &(struct stored_text){ warning_at(slice->warnings, i)->text });
	add(encoder, TABLE_SLICES, slice);
	keep_first_error(encoder,
			 sqlite3_exec(encoder->db, "UPDATE progress SET slices = slices + 1", NULL,
				      NULL, NULL));

	g_hash_table_remove_all(encoder->ids_by_pointer);
	if (encoder->remembered_bytes > MEMORY_BYTES) {
		g_hash_table_remove_all(encoder->ids_by_content);
		encoder->remembered_bytes = 0;
	}
	return encoder->result;
}
