/* A format like any other, which prints the table of `top`, the verdict and any hangs. */
#include "top/plain.h"

#include "analysis/quantity.h"
#include "output/losses.h"
#include "output/text/text.h"
#include "top/ranking.h"

static void put_title(struct page *page, const struct profile *slice)
{
	uint64_t end_ns = slice->epoch_ns + slice->start_ns + profile_span_ns(slice);
	g_autoptr(GDateTime) end = g_date_time_new_from_unix_local((gint64)(end_ns / NS_PER_S));
	g_autofree char *clock = g_date_time_format(end, "%T");

	page_put(page, STYLE_PLAIN, "%s %s, last %s. ", clock, slice->target,
		 quantity_time(slice->duration_ns).text);
}

static void write_table(FILE *out, const struct report *report,
			const struct output_options *options)
{
	const struct profile *slice = report->profile;
	g_autofree char *losses = losses_matter(report) ? losses_describe(slice) : NULL;
	g_autofree char *children = losses_describe_children(slice);
	struct ranking ranking = { .report = report, .per_second = true };
	struct page page = page_start(out, options);

	put_title(&page, slice);
	ranking_put_totals(&page, &ranking);
	if (children) {
		page_line(&page, STYLE_FINDING, 0, "%s", children);
	}
	if (report->locks->len)
		ranking_put_headings(&page, &ranking);
	for (guint i = 0; i < report->locks->len; i++)
		ranking_put_lock(&page, &ranking, report->locks->pdata[i]);
	page_paragraph(&page, STYLE_STRONG, 0, "%s", report->verdict.text);
	if (report->cause.text) {
		page_paragraph(&page, STYLE_STRONG, 0, "%s", report->cause.text);
		text_path(&page, report);
	}
	if (report->worst_waits->len)
		text_worst(&page, report);
	text_hangs(&page, report);
	if (report->verdict.step)
		text_step(&page, report);
	if (losses) {
		page_line(&page, STYLE_FINDING, 0, "%s", losses);
	}
	page_end_line(&page);
}

const struct format plain_format = { .name = "top", .write = write_table, .merges_families = true };
