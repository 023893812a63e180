/* A deadlock: each thread, what it waits for, and its stack. */
#include "output/text.h"
#include "profile/names.h"

static void put_stuck(struct page *page, const struct report *report,
		      const struct stuck_thread *stuck, bool owner_exited)
{
	const struct report_lock *entry = report_find(report, stuck->waits_for);
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "thread %u (%s)", stuck->thread->tid,
			stuck->thread->comm ? stuck->thread->comm : "unknown");
	if (entry) {
		g_autofree char *name = name_of_lock(entry->lock);

		g_string_append_printf(text, " waits for #%u %s", entry->id, name);
	} else {
		g_string_append(text, " waits for an unknown lock");
	}
	if (!stuck->held_by)
		g_string_append(text, ", holder unknown");
	else if (stuck->held_by == stuck->thread->tid)
		g_string_append(text, ", which it holds itself");
	else
		g_string_append_printf(text, ", held by %sthread %u", owner_exited ? "exited " : "",
				       stuck->held_by);
	page_tab(page, 2);
	page_wrap(page, STYLE_STRONG, 2, "%s", text->str);
	page_end_line(page);
	text_stack(page, stuck->stack, 6);
}

static bool is_among(const struct deadlock *deadlock, uint32_t tid)
{
	for (guint i = 0; i < deadlock->threads->len; i++)
		if (g_array_index(deadlock->threads, struct stuck_thread, i).thread->tid == tid)
			return true;
	return false;
}

void text_deadlock(struct page *page, const struct report *report, const struct deadlock *deadlock)
{
	bool exited = deadlock->kind == DEADLOCK_OWNER_EXITED;
	guint count = deadlock->threads->len;

	if (exited)
		page_put(page, STYLE_ALARM, "DEADLOCK: a thread exited without releasing a lock");
	else if (count == 1)
		page_put(page, STYLE_ALARM, "DEADLOCK: a thread waits for a lock that it holds");
	else
		page_put(page, STYLE_ALARM, "DEADLOCK: %u threads wait for one another in a cycle",
			 count);
	page_end_line(page);
	for (guint i = 0; i < count; i++) {
		const struct stuck_thread *stuck =
			&g_array_index(deadlock->threads, struct stuck_thread, i);

		put_stuck(page, report, stuck, exited && !is_among(deadlock, stuck->held_by));
	}
}
