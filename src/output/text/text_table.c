/* The ranked table, of locks or of groups. On a narrow terminal, columns give way to the names. */
#include <inttypes.h>
#include <string.h>

#include "analysis/explain/gain.h"
#include "analysis/group/families.h"
#include "output/text/grid.h"
#include "output/text/text.h"
#include "profile/names.h"

/* No column is dropped to give a name more than this. */
#define NAME_COLUMNS 28
#define KEY_COLUMNS 40

enum column {
	RANK,
	TOTAL,
	SHARE,
	CONTENDED,
	AVG,
	P99,
	LONGEST,
	GAIN,
	LAYER,
	TYPE,
	NAME,
	/* A table of groups has these in their place. */
	RUNQUEUE = AVG,
	KEY = TYPE,
	MAIN_LOCK = NAME,
};

#define NUMBER_HEADINGS "#", "wait", "share", "contended", "avg", "p99", "max"

static const enum column sorted_columns[SORT_KEY_COUNT] = {
	[SORT_TOTAL] = TOTAL, [SORT_MAX] = LONGEST,	    [SORT_AVG] = AVG,
	[SORT_P99] = P99,     [SORT_CONTENDED] = CONTENDED, [SORT_GAIN] = GAIN,
};

/* Where `counted` is false, a count of 0 is unknown. */
static char **add_numbers(struct grid *grid, const struct report_lock *entry, uint64_t whole_ns,
			  bool counted)
{
	const struct wait_stats *stats = &entry->stats;
	char **cells = grid_add_row(grid);

	cells[RANK] = g_strdup_printf("%u", entry->id);
	cells[TOTAL] =
		g_strconcat(entry->estimated ? "~" : "", quantity_time(stats->wait_ns).text, NULL);
	cells[SHARE] = g_strdup(quantity_share(stats->wait_ns, whole_ns).text);
	cells[CONTENDED] =
		g_strdup(stats->contended || counted ? quantity_count(stats->contended).text : "-");
	cells[AVG] = grid_time_cell(entry->avg_ns, stats->contended);
	cells[P99] = grid_time_cell(entry->p99_ns, stats->contended && entry->p99_ns);
	cells[LONGEST] = grid_time_cell(stats->max_ns, stats->contended);
	return cells;
}

static void replace(char **cell, char *text)
{
	g_free(*cell);
	*cell = text;
}

/* Namesakes get their process if that tells them apart, else their address. */
static void tell_namesakes_apart(struct grid *grid, const GPtrArray *entries, guint count)
{
	g_autoptr(GHashTable) firsts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) others = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < count; i++) {
		void *lock = (void *)((const struct report_lock *)entries->pdata[i])->lock;
		void *first = g_hash_table_lookup(firsts, grid_row(grid, i)[NAME]);

		if (!first) {
			g_hash_table_insert(firsts, g_strdup(grid_row(grid, i)[NAME]), lock);
			continue;
		}
		g_hash_table_insert(others, lock, first);
		g_hash_table_insert(others, first, lock);
	}
	for (guint i = 0; i < count; i++) {
		const struct lock *lock = ((const struct report_lock *)entries->pdata[i])->lock;
		const struct lock *other = g_hash_table_lookup(others, lock);
		char **name = &grid_row(grid, i)[NAME];

		if (other && lock->info.pid && lock->info.pid != other->info.pid)
			replace(name, g_strdup_printf("%s (pid %u)", *name, lock->info.pid));
		else if (other && lock->info.address)
			replace(name, g_strdup_printf("%s @%06" PRIx64, *name,
						      lock->info.address & FILTER_ADDRESS_TAIL));
	}
}

static bool fits(const struct page *page, const struct grid *grid)
{
	return !page->options->width ||
	       grid_offset(grid, NAME) + MIN(grid->widths[NAME], NAME_COLUMNS) <= page->width;
}

static void drop_numbers(const struct page *page, struct grid *grid, enum sort_key sort)
{
	static const enum column dropped_in_turn[] = { P99, AVG, LONGEST, CONTENDED, GAIN };

	for (size_t i = 0; i < G_N_ELEMENTS(dropped_in_turn) && !fits(page, grid); i++)
		if (dropped_in_turn[i] != sorted_columns[sort])
			grid->widths[dropped_in_turn[i]] = 0;
}

static void fold_layer_into_type(struct grid *grid, const GPtrArray *entries, guint count)
{
	for (guint i = 0; i < count; i++) {
		const struct report_lock *entry = entries->pdata[i];
		char **type = &grid_row(grid, i)[TYPE];

		if (entry->lock->info.layer != LAYER_USER)
			replace(type, g_strconcat("kernel ", *type, NULL));
	}
	grid_measure(grid);
	grid->widths[LAYER] = 0;
}

void text_table(struct page *page, const GPtrArray *entries, guint count, uint64_t whole_ns,
		enum sort_key sort)
{
	const char *headings[GRID_COLUMNS] = { NUMBER_HEADINGS, [LAYER] = "layer", "type", "lock" };

	for (guint i = 0; i < count; i++)
		if (((const struct report_lock *)entries->pdata[i])->gain.text)
			headings[GAIN] = "gain";

	g_auto(grid_t) grid = grid_start(headings, LAYER, NAME);

	for (guint i = 0; i < count; i++) {
		const struct report_lock *entry = entries->pdata[i];
		char **cells = add_numbers(&grid, entry, whole_ns, !entry->estimated);

		cells[GAIN] = g_strdup(gain_show(&entry->gain).text);
		cells[LAYER] = g_strdup(layer_names[entry->lock->info.layer]);
		cells[TYPE] = name_of_type(entry->lock->info.type, entry->lock->info.inferred);
		cells[NAME] = families_label(entry);
	}
	tell_namesakes_apart(&grid, entries, count);
	grid_measure(&grid);
	if (!fits(page, &grid))
		fold_layer_into_type(&grid, entries, count);
	drop_numbers(page, &grid, sort);
	grid_put(page, &grid);
}

static struct grid start_groups(const struct report *report)
{
	const char *key = grouping_names[report->view.by];
	const char *const of_waits[GRID_COLUMNS] = { NUMBER_HEADINGS, [KEY] = key, "main lock" };
	const char *const of_blame[GRID_COLUMNS] = { "#", "wait caused", "share", [KEY] = key,
						     "main lock" };
	const char *const of_time[GRID_COLUMNS] = { "#",     "time",	  "share",
						    "count", "run queue", [KEY] = key };

	if (!mode_shows_locks(report->profile->mode))
		return grid_start(of_time, LAYER, KEY);
	return grid_start(report->view.by == BY_HOLDER ? of_blame : of_waits, LAYER, KEY);
}

void text_groups(struct page *page, const struct report *report, guint count)
{
	bool of_locks = mode_shows_locks(report->profile->mode);
	g_auto(grid_t) grid = start_groups(report);

	for (guint i = 0; i < count; i++) {
		const struct report_group *group = report->groups->pdata[i];
		char **cells = add_numbers(&grid, &group->sum, report_total_ns(report), false);

		cells[KEY] = g_strdup(group->key);
		if (group->main_lock)
			cells[MAIN_LOCK] = name_of_lock(group->main_lock->lock);
		if (!of_locks)
			replace(&cells[RUNQUEUE], grid_time_cell(group->runqueue_ns, true));
	}
	grid_measure(&grid);
	if (of_locks) {
		grid.widths[KEY] =
			MIN(grid.widths[KEY],
			    MAX(KEY_COLUMNS, page->width - grid_offset(&grid, KEY) - NAME_COLUMNS));
		drop_numbers(page, &grid, report->view.sort);
	}
	grid_put(page, &grid);
}
