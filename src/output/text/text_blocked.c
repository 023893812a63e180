/* What holds jobs up and is no lock, and how each sleep was judged. */
#include "analysis/quantity.h"
#include "base/each.h"
#include "output/text/text.h"

#define BRIEF_ROWS 3
#define VERBOSE_ROWS 30
/* Unless it is a hang, an entry needs a quarter of one thread's time, and a twentieth of the
 * locks'. */
#define LEAST_THREAD_PARTS 4
#define LEAST_LOCK_PARTS 20

static void put_place(struct page *page, const struct report *report,
		      const struct judged_place *place, const char *label)
{
	page_paragraph(page, STYLE_PLAIN, 2, "%s%.1f %ss in %s", label,
		       profile_count(report->profile, place->time_ns), place->noun, place->where);
}

void text_unknown(struct page *page, const struct report *report)
{
	guint shown = 0;

	FOR_EACH (const struct judged_place, place, report->judged.places)
		if (place->standing == STANDING_UNKNOWN && !place->is_scheduler &&
		    shown++ < BRIEF_ROWS)
			put_place(page, report, place, "");
	if (shown > BRIEF_ROWS)
		page_line(page, STYLE_FAINT, 2, "and %u more; -v lists all", shown - BRIEF_ROWS);
}

void text_blocked(struct page *page, const struct report *report)
{
	uint64_t least_ns = MAX(report->profile->duration_ns / LEAST_THREAD_PARTS,
				report->wait_ns / LEAST_LOCK_PARTS);
	guint shown = 0;

	FOR_EACH_POINTER (const struct report_lock, entry, report->blocked) {
		bool is_notable = entry->stuck_ns || entry->stats.wait_ns >= least_ns ||
				  (!shown && report->verdict.kind == VERDICT_BLOCKED);

		if (report_ranks(report, entry->lock) ||
		    !(page->options->verbose || (is_notable && shown++ < BRIEF_ROWS)))
			continue;
		page_end_line(page);
		text_lock(page, entry);
	}
}

void text_judgements(struct page *page, const struct report *report)
{
	const GArray *places = report->judged.places;

	if (!places->len)
		return;
	page_end_line(page);
	page_paragraph(page, STYLE_STRONG, 0, "How each sleep was judged");
	for (guint i = 0; i < MIN(places->len, VERBOSE_ROWS); i++) {
		const struct judged_place *place = &g_array_index(places, struct judged_place, i);
		g_autofree char *label = g_strconcat(standing_names[place->standing], ": ", NULL);

		put_place(page, report, place, label);
		page_paragraph(page, STYLE_FAINT, 6, "%s", place->reason);
	}
	if (places->len > VERBOSE_ROWS)
		page_line(page, STYLE_FAINT, 2, "and %u smaller", places->len - VERBOSE_ROWS);
}
