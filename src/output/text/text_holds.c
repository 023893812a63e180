/*
 * What --holds has timed: the locks that are held most, where, and those that were never released.
 */
#include "analysis/quantity.h"
#include "analysis/rank/timed_holds.h"
#include "base/each.h"
#include "output/row_sums.h"
#include "output/text/grid.h"
#include "output/text/text.h"
#include "profile/names.h"

#define EXPLAINED_LOCKS 3
#define BRIEF_ROWS 3
#define VERBOSE_ROWS 10
#define BRIEF_OPEN_HOLDS 5
/* An open hold is listed without -v if it has lasted for one part in so many of the trace. */
#define NOTABLE_PARTS 100
#define SHARE_COLUMN 13
#define LEAST_NAME_COLUMNS 24

enum column {
	HELD,
	TOTAL,
	COUNT,
	WAITED,
	AVG,
	P50,
	P99,
	LONGEST,
	TYPE,
	NAME
};

char *text_hold_label(const struct hold_sum *sum)
{
	if (sum->lock_count == 1)
		return g_strdup(sum->name);
	return g_strdup_printf("%s (%s locks)", sum->name, quantity_count(sum->lock_count).text);
}

static void put_table(struct page *page, const struct report *report, guint count)
{
	static const enum column spare[] = { P50, TOTAL, TYPE, P99 };
	static const char *const headings[GRID_COLUMNS] = {
		"held", "total", "taken", "waited", "avg", "p50", "p99", "max", "type", "lock",
	};
	g_auto(grid_t) grid = grid_start(headings, TYPE, NAME);

	for (guint i = 0; i < count; i++) {
		const struct hold_sum *sum = report->holds->pdata[i];
		const struct hold_stats *stats = &sum->stats;
		char **cells = grid_add_row(&grid);

		cells[HELD] =
			g_strdup(quantity_share(sum->held_ns, report->profile->duration_ns).text);
		cells[TOTAL] = grid_time_cell(stats->total_ns, true);
		cells[COUNT] = g_strdup(quantity_count(stats->count).text);
		cells[WAITED] = g_strdup(quantity_share(stats->waited, stats->count).text);
		cells[AVG] = grid_time_cell(sum->avg_ns, stats->count);
		cells[P50] = grid_time_cell(sum->p50_ns, stats->count);
		cells[P99] = grid_time_cell(sum->p99_ns, stats->count);
		cells[LONGEST] = grid_time_cell(stats->max_ns, true);
		cells[TYPE] = g_strdup(sum->lock->info.type);
		cells[NAME] = text_hold_label(sum);
	}
	grid_measure(&grid);
	for (size_t i = 0; i < G_N_ELEMENTS(spare); i++)
		if (grid_offset(&grid, NAME) + MIN(grid.widths[NAME], LEAST_NAME_COLUMNS) >
		    page->width)
			grid.widths[spare[i]] = 0;
	grid_put(page, &grid);
}

static void put_place(struct page *page, const struct stack *stack, enum layer layer,
		      const char *note)
{
	struct callers callers = callers_of_lock(stack, layer);

	page_tab(page, TEXT_COLUMN);
	text_callers(page, &callers, page_measure(note));
	page_line(page, STYLE_FAINT, 0, "%s", note);
	if (page->options->verbose)
		text_stack(page, stack, TEXT_COLUMN + 2);
}

static void put_sites(struct page *page, const struct hold_sum *sum)
{
	enum layer layer = sum->lock->info.layer;
	g_auto(row_sums_t) sums = row_sums_start();
	g_autofree char *label = text_hold_label(sum);

	FOR_EACH (const struct hold_site, site, sum->sites) {
		struct callers callers = callers_of_lock(site->stack, layer);
		g_autofree char *place = text_stack_key(page, site->stack, &callers);
		g_autofree char *key = g_strdup_printf("%d %s", site->is_read, place);

		row_sums_add(&sums, key, site, site->total_ns, site->count);
	}
	row_sums_sort(&sums);
	page_line(page, STYLE_LOCK, 0, "%s", label);
	for (guint i = 0;
	     i < MIN(sums.rows->len, page->options->verbose ? VERBOSE_ROWS : BRIEF_ROWS); i++) {
		const struct row_sum *row = sums.rows->pdata[i];
		const struct hold_site *site = row->first;
		g_autofree char *note = site->is_release
						? g_strdup(" [its release; taken before the trace]")
						: g_strdup_printf(" [%s%s time%s]",
								  site->is_read ? "to read, " : "",
								  quantity_count(row->count).text,
								  plural(row->count));

		page_tab(page, 2);
		page_put(page, STYLE_PLAIN, "%s", i ? "" : "taken in");
		page_tab(page, SHARE_COLUMN);
		page_put(page, STYLE_STRONG, "%4s",
			 quantity_share(row->time_ns, sum->stats.total_ns).text);
		put_place(page, site->stack, layer, note);
	}
}

static void put_rest(struct page *page, guint count, const char *option)
{
	if (!count)
		return;
	page_line(page, STYLE_FAINT, 1, "and %s more; %s lists all", quantity_count(count).text,
		  option);
}

/* At any moment, a busy program has some locks that it is about to release. */
static guint count_notable(const struct report *report)
{
	guint count = 0;

	for (; count < MIN(report->open_holds->len, BRIEF_OPEN_HOLDS); count++) {
		const struct timed_hold_row *row =
			g_array_index(report->open_holds, struct open_hold, count).row;

		if (row->end != END_ORPHANED &&
		    row->stats.max_ns < report->profile->duration_ns / NOTABLE_PARTS)
			break;
	}
	return count;
}

static void put_open_holds(struct page *page, const struct report *report)
{
	const GArray *holds = report->open_holds;
	guint count = page->options->verbose ? holds->len : count_notable(report);

	if (!count)
		return;
	page_end_line(page);
	page_line(page, STYLE_STRONG, 0, "Not released");
	for (guint i = 0; i < count; i++) {
		const struct open_hold *hold = &g_array_index(holds, struct open_hold, i);
		const struct timed_hold_row *row = hold->row;
		g_autofree char *name = name_of_lock(hold->lock);

		page_paragraph(page, row->end == END_ORPHANED ? STYLE_FINDING : STYLE_PLAIN, 2,
			       "%s: thread %u (%s) %s %s", name, row->thread->tid,
			       text_thread_name(row->thread),
			       row->end == END_ORPHANED ? "exited with it, after"
							: "still had it at the end, after",
			       quantity_time(row->stats.max_ns).text);
		page_tab(page, 4);
		page_put(page, STYLE_PLAIN, "taken in");
		put_place(page, row->stack, hold->lock->info.layer, "");
	}
	put_rest(page, holds->len - count, "-v");
}

void text_holds(struct page *page, const struct report *report)
{
	guint count = view_count_listed(&report->view, report->holds->len);

	page_end_line(page);
	page_put(page, STYLE_STRONG, "%s", count ? "Holds" : "No hold was seen.");
	if (count)
		page_put(page, STYLE_FAINT,
			 " (held: the share of the time, for the most held of a row's locks)");
	page_end_line(page);
	if (!count)
		return;
	put_table(page, report, count);
	put_rest(page, report->holds->len - count, "-n 0");
	page_end_line(page);
	for (guint i = 0; i < count && (i < EXPLAINED_LOCKS || page->options->verbose); i++)
		put_sites(page, report->holds->pdata[i]);
	put_open_holds(page, report);
}
