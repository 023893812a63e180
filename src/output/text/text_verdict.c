/* The verdict, the next command, and where the threads' time went. */
#include "analysis/quantity.h"
#include "output/text/text.h"

/* Parts with less than this of the active time are left out. */
#define LEAST_PARTS 1000

static void put_thread_time(struct page *page, const struct report *report)
{
	const struct thread_time *time = &report->thread_time;
	uint64_t least_ns = (time->total_ns - time->parts_ns[PART_IDLE]) / LEAST_PARTS;
	g_autoptr(GString) text = g_string_new("Thread time:");
	bool is_shown[PART_COUNT] = { [PART_IDLE] = true };

	for (int rank = 0; rank < PART_COUNT; rank++) {
		int largest = -1;

		for (int part = 0; part < PART_COUNT; part++)
			if (!is_shown[part] && time->parts_ns[part] > least_ns &&
			    (largest < 0 || time->parts_ns[part] > time->parts_ns[largest]))
				largest = part;
		if (largest < 0)
			break;
		is_shown[largest] = true;
		g_string_append_printf(text, " %s %s,", part_titles[largest],
				       quantity_time(time->parts_ns[largest]).text);
	}
	page_paragraph(page, STYLE_PLAIN, 0, "%s %s %s", text->str,
		       report->profile->omits_waits ? "idle or in waits that are left out"
						    : part_titles[PART_IDLE],
		       quantity_time(time->parts_ns[PART_IDLE]).text);
}

char *text_next_command(const struct report *report, const struct output_options *options)
{
	if (!report->verdict.next)
		return NULL;
	return g_strdup_printf("lockprof %s %s", report->verdict.next,
			       options->target_options ? options->target_options : "-p PID");
}

void text_verdict(struct page *page, const struct report *report)
{
	g_autofree char *next = text_next_command(report, page->options);
	struct page unclipped;

	page_paragraph(page, STYLE_STRONG, 0, "%s", report->verdict.text);
	if (report->cause.text) {
		page_paragraph(page, STYLE_STRONG, 0, "%s", report->cause.text);
		page_end_line(page);
		text_path(page, report);
		page_end_line(page);
	}
	if (report->verdict.shows_unknown)
		text_unknown(page, report);
	if (report->thread_time.total_ns)
		put_thread_time(page, report);
	if (!next || (page->options->in_series && report->profile->start_ns))
		return;
	/* It is there to be pasted. */
	unclipped = *page;
	unclipped.clip = false;
	page_line(&unclipped, STYLE_PLAIN, 0, "Next: %s", next);
}
