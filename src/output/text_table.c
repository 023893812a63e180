/* The ranked table. On a narrow terminal, columns give way to the locks' names. */
#include <inttypes.h>
#include <string.h>

#include "profile/names.h"
#include "analysis/quantity.h"
#include "output/text.h"

#define GAP 2
/* No column is dropped to give a name more than this. */
#define NAME_COLUMNS 28

enum column {
	RANK,
	TOTAL,
	SHARE,
	CONTENDED,
	AVG,
	P99,
	LONGEST,
	LAYER,
	TYPE,
	NAME,
	COLUMN_COUNT
};

static const char *const headings[COLUMN_COUNT] = {
	"#", "wait", "share", "contended", "avg", "p99", "max", "layer", "type", "lock",
};
static const enum column sorted_columns[SORT_KEY_COUNT] = {
	[SORT_TOTAL] = TOTAL, [SORT_MAX] = LONGEST,	    [SORT_AVG] = AVG,
	[SORT_P99] = P99,     [SORT_CONTENDED] = CONTENDED,
};
static const enum column dropped_in_turn[] = { LAYER, P99, AVG, LONGEST, CONTENDED };

struct table {
	GPtrArray *rows; /* of vectors of COLUMN_COUNT strings; the headings are the first */
	int widths[COLUMN_COUNT]; /* 0: dropped */
};

static char *time_cell(uint64_t ns, bool known)
{
	return g_strdup(known ? quantity_time(ns).text : "-");
}

static char **make_row(const struct report_lock *entry, uint64_t whole_ns)
{
	const struct wait_stats *stats = &entry->stats;
	char **cells = g_new0(char *, COLUMN_COUNT + 1);

	cells[RANK] = g_strdup_printf("%u", entry->id);
	cells[TOTAL] =
		g_strconcat(entry->estimated ? "~" : "", quantity_time(stats->wait_ns).text, NULL);
	cells[SHARE] = g_strdup(quantity_share(stats->wait_ns, whole_ns).text);
	cells[CONTENDED] = g_strdup(stats->contended || !entry->estimated
					    ? quantity_count(stats->contended).text
					    : "-");
	cells[AVG] = time_cell(entry->avg_ns, stats->contended);
	cells[P99] = time_cell(entry->p99_ns, stats->contended && entry->p99_ns);
	cells[LONGEST] = time_cell(stats->max_ns, stats->contended);
	cells[LAYER] = g_strdup(layer_names[entry->lock->info.layer]);
	cells[TYPE] = g_strdup(entry->lock->info.type);
	cells[NAME] = name_of_lock(entry->lock);
	return cells;
}

static char **row_of(const struct table *table, guint entry_index)
{
	return table->rows->pdata[entry_index + 1];
}

static void replace(char **cell, char *text)
{
	g_free(*cell);
	*cell = text;
}

/* Namesakes get their process if that tells them apart, else their address. */
static void tell_namesakes_apart(struct table *table, const GPtrArray *entries)
{
	g_autoptr(GHashTable) firsts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) others = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < entries->len; i++) {
		void *lock = (void *)((const struct report_lock *)entries->pdata[i])->lock;
		void *first = g_hash_table_lookup(firsts, row_of(table, i)[NAME]);

		if (!first) {
			g_hash_table_insert(firsts, g_strdup(row_of(table, i)[NAME]), lock);
			continue;
		}
		g_hash_table_insert(others, lock, first);
		g_hash_table_insert(others, first, lock);
	}
	for (guint i = 0; i < entries->len; i++) {
		const struct lock *lock = ((const struct report_lock *)entries->pdata[i])->lock;
		const struct lock *other = g_hash_table_lookup(others, lock);
		char **name = &row_of(table, i)[NAME];

		if (other && lock->info.pid && lock->info.pid != other->info.pid)
			replace(name, g_strdup_printf("%s (pid %u)", *name, lock->info.pid));
		else if (other && lock->info.address)
			replace(name, g_strdup_printf("%s @%06" PRIx64, *name,
						      lock->info.address & 0xffffff));
	}
}

static int measure_column(const struct table *table, enum column column)
{
	int widest = 0;

	for (guint i = 0; i < table->rows->len; i++) {
		int columns = page_measure(((char **)table->rows->pdata[i])[column]);

		widest = MAX(widest, columns);
	}
	return widest;
}

static int needed_width(const struct table *table)
{
	int width = 1 + MIN(table->widths[NAME], NAME_COLUMNS);

	for (int column = 0; column < NAME; column++)
		width += table->widths[column] ? table->widths[column] + GAP : 0;
	return width;
}

static void fold_layer_into_type(struct table *table, const GPtrArray *entries)
{
	for (guint i = 0; i < entries->len; i++) {
		const struct report_lock *entry = entries->pdata[i];
		char **type = &row_of(table, i)[TYPE];

		if (entry->lock->info.layer != LAYER_USER)
			replace(type, g_strconcat("kernel ", *type, NULL));
	}
	table->widths[TYPE] = measure_column(table, TYPE);
}

static void fit(struct table *table, const GPtrArray *entries, int width, enum sort_key sort)
{
	for (size_t i = 0; i < G_N_ELEMENTS(dropped_in_turn) && needed_width(table) > width; i++) {
		enum column column = dropped_in_turn[i];

		if (column != sorted_columns[sort])
			table->widths[column] = 0;
		if (column == LAYER)
			fold_layer_into_type(table, entries);
	}
}

static void put_row(struct page *page, const struct table *table, char **cells, bool heading)
{
	int start = 1;

	for (int column = 0; column < COLUMN_COUNT; column++) {
		int width = table->widths[column];
		enum style style = column == NAME ? STYLE_LOCK : STYLE_PLAIN;

		if (!width)
			continue;
		page_tab(page,
			 column < LAYER ? start + width - page_measure(cells[column]) : start);
		page_put(page, heading ? STYLE_FAINT : style, "%s", cells[column]);
		start += width + GAP;
	}
	page_end_line(page);
}

void text_table(struct page *page, const GPtrArray *entries, uint64_t whole_ns, enum sort_key sort)
{
	g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
	struct table table = { .rows = rows };
	char **first = g_new0(char *, COLUMN_COUNT + 1);

	for (int column = 0; column < COLUMN_COUNT; column++)
		first[column] = g_strdup(headings[column]);
	g_ptr_array_add(rows, first);
	for (guint i = 0; i < entries->len; i++)
		g_ptr_array_add(rows, make_row(entries->pdata[i], whole_ns));
	tell_namesakes_apart(&table, entries);
	for (int column = 0; column < COLUMN_COUNT; column++)
		table.widths[column] = measure_column(&table, column);
	if (page->options->width)
		fit(&table, entries, page->width, sort);
	for (guint i = 0; i < rows->len; i++)
		put_row(page, &table, rows->pdata[i], !i);
}
