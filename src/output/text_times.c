/* Time off the CPU, ranked by reason and then by stack. */
#include "analysis/quantity.h"
#include "output/tally.h"
#include "output/text.h"

#define NUMBERS "%9s %5s %10s"
#define REASON_COLUMN 28
#define THREAD_COLUMN 39
#define STACK_COLUMN 4

static void put_numbers(struct page *page, const struct report *report, uint64_t time_ns,
			uint64_t count)
{
	page_put(page, STYLE_PLAIN, NUMBERS, quantity_time(time_ns).text,
		 quantity_share(time_ns, report->time_ns).text, quantity_count(count).text);
	page_tab(page, MAX(REASON_COLUMN, page->column + 1));
}

static void put_headings(struct page *page, const char *last)
{
	page_end_line(page);
	page_put(page, STYLE_FAINT, NUMBERS "  %-11s%s", "time", "share", "count", "reason", last);
	page_end_line(page);
}

static void put_reasons(struct page *page, const struct report *report)
{
	put_headings(page, "of it waiting for a CPU");
	for (guint i = 0; i < report->reasons->len; i++) {
		const struct reason_total *total =
			&g_array_index(report->reasons, struct reason_total, i);

		put_numbers(page, report, total->time_ns, total->count);
		page_put(page, STYLE_FINDING, "%s", total->reason);
		page_tab(page, MAX(THREAD_COLUMN, page->column + 1));
		page_put(page, STYLE_PLAIN, "%s", quantity_time(total->runqueue_ns).text);
		page_end_line(page);
	}
}

static const char *comm_of(const struct time_row *row)
{
	return row->thread->comm ? row->thread->comm : "unknown";
}

static void put_stack(struct page *page, const struct report *report, const struct tally_row *sum)
{
	const struct time_row *row = sum->first;
	struct callers callers = callers_of_activity(row->stack, LAYER_USER);

	put_numbers(page, report, sum->time_ns, sum->count);
	page_put(page, STYLE_FINDING, "%s", row->reason);
	page_tab(page, MAX(THREAD_COLUMN, page->column + 1));
	page_put(page, STYLE_PLAIN, "%s", comm_of(row));
	page_end_line(page);
	if (page->options->verbose && row->stack->depth) {
		text_stack(page, row->stack, STACK_COLUMN + 2);
		return;
	}
	page_tab(page, STACK_COLUMN + 2);
	text_callers(page, &callers, 0);
	page_end_line(page);
}

void text_times(struct page *page, const struct report *report)
{
	g_auto(tally_t) tally = tally_start();
	uint64_t rest_ns = report->time_ns;
	guint shown = 0;

	for (guint i = 0; i < report->times->len; i++) {
		const struct time_row *row = &g_array_index(report->times, struct time_row, i);
		struct callers callers = callers_of_activity(row->stack, LAYER_USER);
		g_autofree char *place = text_stack_key(page, row->stack, &callers);
		g_autofree char *key = g_strjoin("\n", row->reason, comm_of(row), place, NULL);

		tally_add(&tally, key, row, row->time_ns, row->count);
	}
	tally_sort(&tally);
	put_reasons(page, report);
	put_headings(page, "thread, and stack");
	for (; shown < tally.rows->len && (!report->view.top || shown < report->view.top);
	     shown++) {
		const struct tally_row *row = tally.rows->pdata[shown];

		put_stack(page, report, row);
		rest_ns -= row->time_ns;
	}
	if (shown < tally.rows->len) {
		page_wrap(page, STYLE_FAINT, 1, "and %s more, with %s (%s); -n 0 lists all",
			  quantity_count(tally.rows->len - shown).text, quantity_time(rest_ns).text,
			  quantity_share(rest_ns, report->time_ns).text);
		page_end_line(page);
	}
}
