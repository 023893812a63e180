/*
 * Each part of the screen is written to a page in memory, by the same code as the text report, and
 * split into lines. The lines are then scrolled and cut to the screen's height.
 */
#include "top/panes.h"

#include <stdlib.h>

#include "analysis/quantity.h"
#include "output/losses.h"
#include "output/text/text.h"
#include "top/ranking.h"

#define FOOT_LINES 1
/* A screen with fewer lines than this has only a title above the body. */
#define LEAST_HEIGHT 8
#define PREVIEW_LINES 10
#define HELP_COLUMN 16
#define TREND_COLUMN 13

struct canvas {
	struct view *view;
	struct ranking ranking;
	struct output_options output;
	struct screen_size size;
};

typedef void (*painter)(struct page *page, const struct canvas *canvas);

/* Returns the lines that `paint` writes. Its last newline leaves an empty one, which is dropped. */
static GPtrArray *lines_of(const struct canvas *canvas, painter paint)
{
	GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
	char *text = NULL;
	size_t size_bytes;
	FILE *out = open_memstream(&text, &size_bytes);

	if (!out)
		return lines;

	struct page page = page_start(out, &canvas->output);

	paint(&page, canvas);
	fclose(out);

	g_auto(GStrv) parts = g_strsplit(text, "\n", -1);

	for (char **part = parts; part[0] && part[1]; part++)
		g_ptr_array_add(lines, g_strdup(*part));
	free(text);
	return lines;
}

/* The text report needs some width, and is cut off at the edge. Our own lines fit any. */
static void fit_to_screen(struct page *page, const struct canvas *canvas)
{
	page->width = canvas->size.width;
	page->clip = true;
}

static void put_title(struct page *page, const struct canvas *canvas)
{
	const struct view *view = canvas->view;
	const struct profile *profile = view->report ? view->report->profile : NULL;

	if (view->paused)
		page_put(page, STYLE_ALARM, "PAUSED ");
	page_put(page, STYLE_STRONG, "lockprof top");
	if (profile) {
		g_autofree char *state =
			g_strdup_printf("%s %s, by %s", view->totals ? "total of" : "last",
					quantity_time(profile->duration_ns).text,
					sort_key_names[view->options.sort]);
		int start = page->width - page_measure(state);

		page_tab(page, page->column + 2);
		page_put_within(page, STYLE_PLAIN, start - page->column - 2, profile->target);
		page_tab(page, start);
		if (page_fits(page, page_measure(state)))
			page_put(page, STYLE_PLAIN, "%s", state);
	}
	page_end_line(page);
}

static void put_alarm(struct page *page, const struct report *report)
{
	g_autofree char *losses = losses_matter(report) ? losses_describe(report->profile) : NULL;
	guint deadlocks = report->profile->deadlocks->len,
	      warnings = report->profile->warnings->len;

	if (deadlocks)
		page_put(page, STYLE_ALARM, "%u deadlock%s: Enter on a lock shows its threads. ",
			 deadlocks, plural(deadlocks));
	else if (report->stuck->len)
		page_put(page, STYLE_ALARM, "%u stuck: Enter on a lock shows its threads. ",
			 report->stuck->len);
	if (report->profile->untraced_children)
		page_put(page, STYLE_FINDING, "Child processes are not traced: add --children. ");
	if (warnings)
		page_put(page, STYLE_FINDING, "%u warning%s: see ?. ", warnings, plural(warnings));
	if (losses)
		page_put(page, STYLE_FINDING, "%s", losses);
}

/* It has two lines however long it is, so that the list below stays still. */
static void put_verdict(struct page *page, const struct report *report)
{
	const char *text = report->verdict.text, *rest = text + strlen(text);
	g_autofree char *first = g_strdup(text);

	for (char *space; page_measure(first) > page->width && (space = strrchr(first, ' '));) {
		*space = 0;
		rest = text + (space - first) + 1;
	}
	page_line(page, STYLE_STRONG, 0, "%s", first);
	page_line(page, STYLE_STRONG, 0, "%s", rest);
}

/* The list moves down for it, as a cause matters more. */
static void put_cause(struct page *page, const struct report *report, int height)
{
	page_line(page, STYLE_STRONG, 0, "%s", report->cause.text);
	if (height >= 2 * LEAST_HEIGHT + (int)report->cause.path->len)
		text_path(page, report);
	page_line(page, STYLE_STRONG, 0, "Next: %s", report->verdict.step);
}

static void paint_head(struct page *page, const struct canvas *canvas)
{
	const struct view *view = canvas->view;

	fit_to_screen(page, canvas);
	put_title(page, canvas);
	if (!view->report || canvas->size.height < LEAST_HEIGHT)
		return;
	if (canvas->size.height >= 2 * LEAST_HEIGHT)
		put_verdict(page, view->report);
	if (canvas->size.height >= 2 * LEAST_HEIGHT && view->report->cause.text &&
	    view->pane == PANE_LIST)
		put_cause(page, view->report, canvas->size.height);
	ranking_put_totals(page, &canvas->ranking);
	put_alarm(page, view->report);
	page_end_line(page);
	if (view->pane == PANE_LIST && view->rows->len)
		ranking_put_headings(page, &canvas->ranking);
}

static void paint_rows(struct page *page, const struct canvas *canvas)
{
	const struct view *view = canvas->view;
	int end = MIN(view->first_row + view->page_lines, (int)view->rows->len);

	fit_to_screen(page, canvas);
	for (int row = view->first_row; row < end; row++)
		ranking_put_lock(page, &canvas->ranking, view->rows->pdata[row]);
	if (!view->report)
		page_paragraph(page, STYLE_FAINT, 0, "Tracing...");
	else if (!view->report->locks->len)
		page_paragraph(page, STYLE_FAINT, 0, "%s",
			       view->report->idle_count
				       ? "No lock contention. i shows the idle waits."
				       : "No lock contention.");
	else if (!view->rows->len)
		page_paragraph(page, STYLE_FAINT, 0, "No lock matches the filter. Esc clears it.");
}

static void paint_preview(struct page *page, const struct canvas *canvas)
{
	page_end_line(page);
	text_lock(page, canvas->view->rows->pdata[canvas->view->cursor]);
}

static void paint_lock(struct page *page, const struct canvas *canvas)
{
	const struct report_lock *entry = view_chosen(canvas->view);

	if (!entry) {
		page_paragraph(
			page, STYLE_FAINT, 0, "%s",
			canvas->view->totals
				? "Nothing has waited for this lock."
				: "Nothing has waited for this lock lately. t shows the total.");
		return;
	}
	if (entry->deadlock) {
		text_deadlock(page, canvas->view->report, entry->deadlock);
		page_end_line(page);
	} else if (entry->stuck_ns) {
		text_stuck(page, canvas->view->report, entry);
		page_end_line(page);
	}
	text_lock(page, entry);

	int width = MIN(page->width - TREND_COLUMN, TIMELINE_SLICES);
	g_autofree char *trend = ranking_trend(&canvas->ranking, entry, width);

	page_put(page, STYLE_PLAIN, "  trend");
	page_line(page, STYLE_FINDING, TREND_COLUMN, "%s", g_strchug(trend));
}

static void paint_worst(struct page *page, const struct canvas *canvas)
{
	const struct report *report = canvas->view->report;

	if (report && report->worst_waits->len)
		text_worst(page, report);
	else
		page_paragraph(page, STYLE_FAINT, 0, "%s",
			       canvas->view->totals
				       ? "No wait was long."
				       : "No wait was long lately. t shows the total.");
}

static void paint_help(struct page *page, const struct canvas *canvas)
{
	static const char *const entries[][2] = {
		{ "Up Down j k", "move; also PgUp, PgDn, Home and End" },
		{ "Enter", "the lock's waiters, holders and histogram; Esc goes back" },
		{ "l", "the longest single waits, and who held the lock meanwhile" },
		{ "v", "whole stacks" },
		{ "s S", "sort by the next key, or the previous" },
		{ "/", "filter by name, type or process; a leading ! excludes" },
		{ "t", "totals since the start, or the latest intervals per second" },
		{ "i", "rank idle waits too (condvar, join...)" },
		{ "f", "list each member of a family of locks, or one row for it" },
		{ "p Space", "pause the display; tracing goes on" },
		{ "r", "reset: forget all so far" },
		{ "w", "write a recording, for lockprof report" },
		{ "q", "quit; Ctrl-C also prints the report" },
		{ "", "" },
		{ "wait/s", "waiting per second: 2 s is two threads that always wait" },
		{ "count/s", "acquisitions that had to wait, per second" },
		{ "gain", "the most that throughput would grow without the wait; an estimate" },
		{ "trend", "waiting in each interval, against the lock's own peak" },
		{ "~", "an estimate, from samples" },
		{ "condvar?", "a lock inferred from how threads wait for it, not known by name" },
	};
	const struct snapshot *snapshot = canvas->view->snapshot;

	for (guint i = 0; snapshot && i < snapshot->total->warnings->len; i++)
		page_paragraph(page, STYLE_FINDING, 0, "%s",
			       warning_at(snapshot->total->warnings, i)->text);
	for (size_t i = 0; i < G_N_ELEMENTS(entries); i++) {
		page_put(page, STYLE_STRONG, "  %s", entries[i][0]);
		page_paragraph(page, STYLE_PLAIN, HELP_COLUMN, "%s", entries[i][1]);
	}
}

static void put_keys(struct page *page, const char *list)
{
	g_auto(GStrv) words = g_strsplit(list, " ", -1);

	for (char **word = words; *word; word += 2) {
		if (!page_fits(page, page_measure(word[0]) + 1 + page_measure(word[1])))
			return;
		page_put(page, STYLE_STRONG, "%s", word[0]);
		page_put(page, STYLE_FAINT, " %s", word[1]);
		page_tab(page, page->column + 2);
	}
}

static void paint_foot(struct page *page, const struct canvas *canvas)
{
	static const char *const keys[] = {
		[PANE_LIST] = ("? help q quit Enter details s sort / filter p pause r reset w save "
			       "t totals l longest i idle"),
		[PANE_LOCK] = "? help q quit Esc back Up/Down scroll v stacks p pause t totals",
		[PANE_WORST] = "? help q quit Esc back Up/Down scroll p pause t totals",
		[PANE_HELP] = "Esc back q quit Up/Down scroll",
	};
	const struct view *view = canvas->view;

	fit_to_screen(page, canvas);
	if (view->notice) {
		page_put(page, STYLE_FINDING, "%s", view->notice);
	} else if (view->typing || (view->filter->len && view->pane == PANE_LIST)) {
		page_put(page, STYLE_FINDING, "filter: %s%s", view->filter->str,
			 view->typing ? "_" : "");
		page_tab(page, page->column + 2);
		put_keys(page, view->typing ? "Enter keep Esc clear" : "/ edit Esc clear ? help");
	} else {
		put_keys(page, keys[view->pane]);
	}
	page_end_line(page);
}

/* Where there is room, the lower part explains the lock under the cursor. */
static GPtrArray *draw_list(struct canvas *canvas, int height)
{
	struct view *view = canvas->view;
	int count = (int)view->rows->len;
	bool previews = count && height >= 2 * PREVIEW_LINES - 3;
	int page_lines = previews ? MAX(height / 2, height - 2 * PREVIEW_LINES) : height;

	if (page_lines != view->page_lines)
		view->first_row = 0;
	view->page_lines = page_lines;
	view->first_row = MIN(view->first_row, MAX(count - view->page_lines, 0));
	view->first_row = CLAMP(view->first_row, view->cursor - view->page_lines + 1, view->cursor);

	GPtrArray *lines = lines_of(canvas, paint_rows);

	if (previews) {
		canvas->output.histograms = height >= 4 * PREVIEW_LINES;
		while ((int)lines->len < view->page_lines)
			g_ptr_array_add(lines, g_strdup(""));
		g_ptr_array_extend_and_steal(lines, lines_of(canvas, paint_preview));
	}
	return lines;
}

static GPtrArray *draw_scrolled(struct canvas *canvas, int height)
{
	static const painter painters[] = {
		[PANE_LOCK] = paint_lock, [PANE_WORST] = paint_worst, [PANE_HELP] = paint_help
	};
	struct view *view = canvas->view;

	canvas->output.histograms = true;

	GPtrArray *lines = lines_of(canvas, painters[view->pane]);

	view->page_lines = height;
	view->first_line = MIN(view->first_line, MAX((int)lines->len - height, 0));
	return g_ptr_array_remove_range(lines, 0, view->first_line);
}

static void append_lines(GString *text, const GPtrArray *lines, int count)
{
	for (int i = 0; i < count; i++)
		g_string_append_printf(text, "%s\n",
				       i < (int)lines->len ? (char *)lines->pdata[i] : "");
}

char *panes_draw(struct view *view, struct screen_size size, int *marked)
{
	struct canvas canvas = {
		.view = view,
		.ranking = { .report = view->report,
			     .snapshot = view->snapshot,
			     .per_second = !view->totals,
			     .one_process = view->one_process,
			     .unicode = view->unicode },
		.output = { .verbose = view->output.verbose, .color = true, .width = size.width },
		.size = size,
	};
	g_autoptr(GPtrArray) head = lines_of(&canvas, paint_head);
	int height = MAX(size.height - (int)head->len - FOOT_LINES, 1);
	g_autoptr(GPtrArray) body = view->pane == PANE_LIST ? draw_list(&canvas, height)
							    : draw_scrolled(&canvas, height);
	g_autoptr(GPtrArray) foot = lines_of(&canvas, paint_foot);
	GString *text = g_string_new(NULL);

	append_lines(text, head, (int)head->len);
	append_lines(text, body, height);
	append_lines(text, foot, FOOT_LINES);
	*marked = view->pane == PANE_LIST && view->rows->len
			  ? (int)head->len + view->cursor - view->first_row
			  : -1;
	return g_string_free(text, false);
}
