/* The longest single waits, each with those that held its lock meanwhile. */
#include "analysis/quantity.h"
#include "analysis/rank/worst.h"
#include "output/text/text.h"
#include "profile/names.h"

#define WAIT_COLUMN 23
#define LOCK_COLUMN 25
/* Holders of less than this part of a wait are left out. */
#define LEAST_PARTS 20

static char *time_of_day(const struct report *report, const struct long_wait *wait)
{
	uint64_t unix_ns = worst_begin_unix_ns(report, wait);
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_local((gint64)(unix_ns / NS_PER_S));
	g_autofree char *clock = unix_ns && time ? g_date_time_format(time, "%T") : NULL;

	if (!clock)
		return g_strconcat("+", quantity_time(wait->begin_ns).text, NULL);
	return g_strdup_printf("%s.%03u", clock, (unsigned int)(unix_ns % NS_PER_S / 1000000));
}

/* A holder in another process than the waiter's has that one's name. */
static void put_party(struct page *page, const struct long_wait *wait, const struct thread *thread,
		      const struct stack *stack)
{
	struct callers callers = callers_of_lock(stack, wait->lock->info.layer);
	bool is_other = thread->pid && thread->pid != wait->thread->pid && thread->process;
	g_autofree char *note =
		g_strdup_printf(" [tid %u%s%s]", thread->tid ? thread->tid : thread->pid,
				is_other ? ", " : "", is_other ? thread->process : "");

	if (!page->options->verbose)
		callers.count = MIN(callers.count, 2);
	text_callers(page, &callers, page_measure(note));
	page_line(page, STYLE_FAINT, 0, "%s", note);
}

static void put_wait(struct page *page, const struct report *report, const struct long_wait *wait)
{
	g_autofree char *began = time_of_day(report, wait), *name = name_of_lock(wait->lock);
	struct quantity length = quantity_time(wait->wait_ns);

	page_tab(page, 2);
	page_put(page, STYLE_PLAIN, "%s", began);
	page_tab(page, WAIT_COLUMN - page_measure(length.text));
	page_put(page, STYLE_STRONG, "%s", length.text);
	page_tab(page, LOCK_COLUMN);
	page_put(page, STYLE_PLAIN, "#%u ", report_find(report, wait->lock)->id);
	page_put_within(page, STYLE_LOCK, page->width / 3, name);
	page_put(page, STYLE_FAINT, ", for ");
	put_party(page, wait, wait->thread, wait->stack);
	for (int i = 0; i < long_wait_count_holders(wait); i++) {
		const struct wait_holder *holder = &wait->holders[i];

		if (i && holder->held_ns < wait->wait_ns / LEAST_PARTS)
			break;
		page_tab(page, LOCK_COLUMN);
		page_put(page, STYLE_FAINT, "held %s by ",
			 holder->held_ns ? quantity_share(holder->held_ns, wait->wait_ns).text
					 : "last");
		put_party(page, wait, holder->thread, holder->stack);
	}
	if (wait->holders[0].thread)
		return;
	page_line(page, STYLE_FAINT, LOCK_COLUMN, "no long hold was seen");
}

void text_worst(struct page *page, const struct report *report)
{
	page_put(page, STYLE_STRONG, "Longest waits");
	page_line(page, STYLE_FAINT, 0, " (from, in local time)");
	for (guint i = 0; i < report->worst_waits->len; i++)
		put_wait(page, report, report->worst_waits->pdata[i]);
}
