/*
 * Columns have fixed widths. On a narrow screen they are dropped in a fixed order, but never the
 * one that the table is sorted by.
 */
#include "top/ranking.h"

#include "analysis/explain/gain.h"
#include "analysis/group/families.h"
#include "base/each.h"
#include "profile/names.h"

#define GAP 2
#define NAME_COLUMNS 24
/* The trend grows only once a name has this much. */
#define AMPLE_NAME_COLUMNS 40
#define TREND_LEVELS 8

enum column {
	RANK,
	WAIT,
	SHARE,
	CONTENDED,
	AVG,
	P99,
	LONGEST,
	GAIN,
	TREND,
	TYPE,
	PROCESS,
	NAME,
	COLUMN_COUNT
};

static const struct {
	const char *heading;
	const char *rate_heading; /* if it differs */
	int width;
} columns[COLUMN_COUNT] = {
	[RANK] = { "#", NULL, 3 },	     [WAIT] = { "wait", "wait/s", 8 },
	[SHARE] = { "share", NULL, 5 },	     [CONTENDED] = { "contended", "count/s", 9 },
	[AVG] = { "avg", NULL, 7 },	     [P99] = { "p99", NULL, 7 },
	[LONGEST] = { "max", NULL, 7 },	     [GAIN] = { "gain", NULL, 5 },
	[TREND] = { "trend", NULL, 10 },     [TYPE] = { "type", NULL, 16 },
	[PROCESS] = { "process", NULL, 18 }, [NAME] = { "lock", NULL, NAME_COLUMNS },
};
static const enum column sorted_columns[SORT_KEY_COUNT] = {
	WAIT, LONGEST, AVG, P99, CONTENDED, GAIN
};
static const enum column dropped_in_turn[] = {
	P99, TYPE, AVG, LONGEST, CONTENDED, PROCESS, GAIN, TREND, RANK, SHARE,
};

struct layout {
	int widths[COLUMN_COUNT]; /* 0: dropped */
	int spare;
};

static void drop(struct layout *layout, enum column column)
{
	if (layout->widths[column])
		layout->spare += layout->widths[column] + GAP;
	layout->widths[column] = 0;
}

static struct layout lay_out(const struct page *page, const struct ranking *ranking)
{
	struct layout layout = { .spare = page->width + GAP };

	for (int column = 0; column < COLUMN_COUNT; column++) {
		layout.widths[column] = columns[column].width;
		layout.spare -= columns[column].width + GAP;
	}
	if (!ranking->snapshot)
		drop(&layout, TREND);
	if (!page->options->width)
		return layout;
	if (ranking->one_process && layout.spare < 0)
		drop(&layout, PROCESS);
	for (size_t i = 0; i < G_N_ELEMENTS(dropped_in_turn) && layout.spare < 0; i++)
		if (dropped_in_turn[i] != sorted_columns[ranking->report->view.sort])
			drop(&layout, dropped_in_turn[i]);
	if (layout.widths[TREND] && layout.spare > AMPLE_NAME_COLUMNS - NAME_COLUMNS)
		layout.widths[TREND] = MIN(layout.widths[TREND] + layout.spare -
						   (AMPLE_NAME_COLUMNS - NAME_COLUMNS),
					   TIMELINE_SLICES / 2);
	layout.widths[NAME] = page->width;
	return layout;
}

static void put_row(struct page *page, const struct layout *layout, const char *const *cells,
		    const enum style *styles)
{
	int start = 0;

	for (int column = 0; column < COLUMN_COUNT; column++) {
		int width = layout->widths[column];

		if (!width)
			continue;

		/* A number is never cut: one that is too wide pushes its neighbour. */
		bool is_number = column < TREND;
		int indent = is_number ? width - page_measure(cells[column]) : 0;

		page_tab(page, MAX(start + indent, start ? page->column + 1 : 0));
		page_put_within(page, styles[column], is_number ? page->width : width,
				cells[column]);
		start += width + GAP;
	}
	page_end_line(page);
}

void ranking_put_headings(struct page *page, const struct ranking *ranking)
{
	struct layout layout = lay_out(page, ranking);
	const char *cells[COLUMN_COUNT];
	enum style styles[COLUMN_COUNT];

	for (int column = 0; column < COLUMN_COUNT; column++) {
		cells[column] = ranking->per_second && columns[column].rate_heading
					? columns[column].rate_heading
					: columns[column].heading;
		styles[column] = STYLE_FAINT;
	}
	styles[sorted_columns[ranking->report->view.sort]] = STYLE_STRONG;
	put_row(page, &layout, cells, styles);
}

char *ranking_trend(const struct ranking *ranking, const struct report_lock *entry, int width)
{
	static const char *const blocks[TREND_LEVELS] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const marks[TREND_LEVELS] = { "_", ".", "-", "=", "+", "*", "%", "#" };
	GString *text = g_string_new(NULL);
	uint64_t rate, peak = 0;

	for (int age = 0; age < width && snapshot_rate(ranking->snapshot, entry, age, &rate); age++)
		peak = MAX(peak, rate);
	for (int age = width - 1; age >= 0; age--) {
		if (!snapshot_rate(ranking->snapshot, entry, age, &rate) || !rate) {
			g_string_append_c(text, ' ');
			continue;
		}

		/* The peak is not a full block, which would run into the row above. */
		uint64_t level = (scale(rate, 2ULL * (TREND_LEVELS - 2), peak) + 1) / 2;

		g_string_append(text, (ranking->unicode ? blocks : marks)[level]);
	}
	return g_string_free(text, false);
}

char *ranking_process(const struct report_lock *entry)
{
	const GPtrArray *waits = entry->lock->waits;
	const struct thread *thread = NULL;
	uint64_t most_ns = 0;

	FOR_EACH_POINTER (const struct wait_row, row, waits) {
		if (row->stats.wait_ns >= most_ns) {
			most_ns = row->stats.wait_ns;
			thread = row->thread;
		}
	}
	if (!thread || !thread->process)
		return g_strdup("-");
	if (entry->is_family && entry->family->process_count > 1)
		return g_strdup_printf("%s x%u", thread->process, entry->family->process_count);
	return thread->pid ? g_strdup_printf("%s %u", thread->process, thread->pid)
			   : g_strdup(thread->process);
}

char *ranking_type(const struct report_lock *entry)
{
	const struct lock_info *info = &entry->lock->info;
	g_autofree char *type = name_of_type(info->type, info->inferred);

	return g_strconcat(info->layer == LAYER_USER ? "" : "kernel ", type, NULL);
}

static uint64_t amount(const struct ranking *ranking, uint64_t total)
{
	return ranking->per_second ? scale(total, NS_PER_S, ranking->report->profile->duration_ns)
				   : total;
}

static struct quantity time_if_known(const struct report_lock *entry, uint64_t ns)
{
	return entry->stats.contended && ns ? quantity_time(ns) : (struct quantity){ "-" };
}

static struct quantity count_of(const struct ranking *ranking, const struct report_lock *entry)
{
	uint64_t count = amount(ranking, entry->stats.contended);

	if (!count && entry->stats.contended)
		return (struct quantity){ "<1" };
	return count || !entry->estimated ? quantity_count(count) : (struct quantity){ "-" };
}

void ranking_put_lock(struct page *page, const struct ranking *ranking,
		      const struct report_lock *entry)
{
	struct layout layout = lay_out(page, ranking);
	const struct wait_stats *stats = &entry->stats;
	struct quantity rank = quantity_count(entry->id), count = count_of(ranking, entry);
	struct quantity share = quantity_share(stats->wait_ns, ranking->report->wait_ns);
	struct quantity avg = time_if_known(entry, entry->avg_ns);
	struct quantity p99 = time_if_known(entry, entry->p99_ns);
	struct quantity longest = time_if_known(entry, stats->max_ns);
	struct quantity gain = gain_show(&entry->gain);
	g_autofree char *wait =
		g_strconcat(entry->estimated ? "~" : "",
			    quantity_time(amount(ranking, stats->wait_ns)).text, NULL);
	g_autofree char *trend = ranking_trend(ranking, entry, layout.widths[TREND]);
	g_autofree char *type = ranking_type(entry), *process = ranking_process(entry);
	g_autofree char *name = families_label(entry);
	const char *cells[COLUMN_COUNT] = { rank.text, wait,	 share.text,   count.text,
					    avg.text,  p99.text, longest.text, gain.text,
					    trend,     type,	 process,      name };
	const enum style styles[COLUMN_COUNT] = {
		[RANK] = STYLE_FAINT,
		[TREND] = STYLE_FINDING,
		[NAME] = entry->deadlock || entry->stuck_ns ? STYLE_ALARM : STYLE_LOCK,
	};

	put_row(page, &layout, cells, styles);
}

void ranking_put_totals(struct page *page, const struct ranking *ranking)
{
	const struct report *report = ranking->report;
	const char *separator = ": ";

	page_put(page, STYLE_STRONG, "%s waiting%s",
		 quantity_time(amount(ranking, report->wait_ns)).text,
		 ranking->per_second ? " per second" : "");
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		bool traced = report->profile->coverage[layer] != COVERAGE_NONE;

		if (traced && !report->layer_ns[layer])
			continue;

		struct quantity share = quantity_share(report->layer_ns[layer], report->wait_ns);
		g_autofree char *part = g_strconcat(separator, layer_names[layer], " ",
						    traced ? share.text : "not traced", NULL);

		if (page->clip && !page_fits(page, page_measure(part)))
			break;
		page_put(page, STYLE_PLAIN, "%s", part);
		separator = ", ";
	}
	page_end_line(page);
}
