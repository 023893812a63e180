/* The cause, a line for each step of the path to it, and what to do. */
#include "base/each.h"
#include "output/text/text.h"

#define INDENT 2

static char *label_of(const struct cause_step *step)
{
	return step->has_other_processes
		       ? g_strdup(step->thread->process)
		       : g_strdup_printf("%s %u", step->thread->process, step->thread->pid);
}

void text_path(struct page *page, const struct report *report)
{
	int width = 0;

	FOR_EACH (const struct cause_step, step, report->cause.path) {
		g_autofree char *label = label_of(step);

		width = MAX(width, page_measure(label));
	}
	FOR_EACH (const struct cause_step, step, report->cause.path) {
		g_autofree char *label = label_of(step);
		int column = INDENT + width + 2;

		page_tab(page, INDENT);
		page_put(page, STYLE_LOCK, "%s", label);
		page_tab(page, column);
		page_paragraph(page, STYLE_PLAIN, column, "%s%s%s%s",
			       step->is_suspect ? "suspect: " : "", step->does,
			       step->where ? ", at " : "", step->where ?: "");
		if (page->options->verbose)
			text_stack(page, step->stack, column + INDENT);
	}
}

void text_step(struct page *page, const struct report *report)
{
	/* It may have a command, so it stays on one line wherever that is allowed. */
	if (page->clip)
		page_paragraph(page, STYLE_STRONG, 0, "Next: %s", report->verdict.step);
	else
		page_line(page, STYLE_STRONG, 0, "Next: %s", report->verdict.step);
}
