/* What --lock-order has found: each step of a cycle, with where both of its locks were taken. */
#include "analysis/rank/timed_holds.h"
#include "output/text/text.h"

#define BRIEF_INVERSIONS 3
#define BRIEF_EDGES 6

static void put_taking(struct page *page, const char *verb, const GArray *inversion, guint index,
		       bool is_read, const struct stack *stack)
{
	g_autofree char *name = inversion_name_lock(inversion, index);
	struct callers callers = callers_of_lock(stack, LAYER_USER);

	page_tab(page, 4);
	page_put(page, STYLE_PLAIN, "%s ", verb);
	page_put_within(page, STYLE_LOCK, page->width / 2, name);
	page_put(page, STYLE_PLAIN, "%s, in ", is_read ? " to read" : "");
	text_callers(page, &callers, 0);
	page_end_line(page);
	if (page->options->verbose)
		text_stack(page, stack, 8);
}

static void put_inversion(struct page *page, const GArray *inversion)
{
	guint count = page->options->verbose ? inversion->len : MIN(inversion->len, BRIEF_EDGES);

	page_paragraph(page, STYLE_ALARM, 0,
		       "INVERSION: %u locks are taken in orders that can deadlock", inversion->len);
	for (guint i = 0; i < count; i++) {
		const struct order_edge *edge = inversion_edge(inversion, i);

		page_line(page, STYLE_STRONG, 2, "thread %u (%s)", edge->thread->tid,
			  text_thread_name(edge->thread));
		put_taking(page, "took", inversion, i, edge->holds_to_read, edge->held_stack);
		put_taking(page, "then", inversion, i + 1, edge->takes_to_read, edge->stack);
	}
	if (count == inversion->len)
		return;
	page_line(page, STYLE_FAINT, 2, "and %u more; -v shows all", inversion->len - count);
}

void text_inversions(struct page *page, const struct report *report)
{
	const GPtrArray *all = report->inversions;
	guint count = page->options->verbose ? all->len : MIN(all->len, BRIEF_INVERSIONS);

	for (guint i = 0; i < count; i++) {
		page_end_line(page);
		put_inversion(page, all->pdata[i]);
	}
	if (count && count == all->len)
		return;
	page_end_line(page);
	if (count)
		page_put(page, STYLE_FAINT, "and %u more inversions; -v shows all",
			 all->len - count);
	else
		page_put(page, STYLE_STRONG, "No lock-order inversion was seen.");
	page_end_line(page);
}
