/* Deadlocks and stuck locks: each thread, what it waits for, and its stack. */
#include "analysis/quantity.h"
#include "base/each.h"
#include "output/text/text.h"
#include "profile/names.h"
#include "profile/traits.h"

#define MOST_STUCK_LOCKS 3
#define MOST_STUCK_PLACES 3

static void append_holder(GString *text, const struct stuck_thread *stuck,
			  const char *kind_of_owner)
{
	if (!stuck->held_by)
		g_string_append(text, ", holder unknown");
	else if (stuck->held_by == stuck->thread->tid)
		g_string_append(text, ", which it holds itself");
	else
		g_string_append_printf(text, ", held by %sthread %u", kind_of_owner,
				       stuck->held_by);
}

static void put_stuck(struct page *page, const struct report *report,
		      const struct stuck_thread *stuck, const char *kind_of_owner)
{
	const struct report_lock *entry = report_find(report, stuck->waits_for);
	const char *noun = thread_task_noun(stuck->thread)
				   ?: entry ? lock_task_noun(entry->lock)
					    : NULL;
	g_autoptr(GString) text = g_string_new(NULL);

	if (noun)
		g_string_printf(text, "a %s of process %u", noun, stuck->thread->pid);
	else
		g_string_printf(text, "thread %u (%s)", stuck->thread->tid,
				text_thread_name(stuck->thread));
	/* The only other idle wait that can be part of a deadlock is a join. */
	if (entry && lock_traits(&entry->lock->info)->is_channel) {
		g_string_append_printf(text, " waits for thread %u, through %s", stuck->held_by,
				       entry->lock->info.name);
	} else if (entry && entry->lock->info.idle) {
		g_string_append_printf(text, " waits for thread %u to end", stuck->held_by);
	} else if (entry) {
		g_autofree char *name = name_of_lock(entry->lock);

		g_string_append_printf(text, " waits for #%u %s", entry->id, name);
	} else {
		g_string_append(text,
				noun ? " waits for the next to end" : " waits for an unknown lock");
	}
	if (noun && entry && (entry->deadlock || entry->blame_ns))
		g_string_append(text, entry->deadlock ? ", which the next holds" : "");
	else if (entry ? !entry->lock->info.idle : !noun)
		append_holder(text, stuck, kind_of_owner);
	page_paragraph(page, STYLE_STRONG, 2, "%s", text->str);
	text_stack(page, stuck->stack, 6);
}

static bool is_among(const struct deadlock *deadlock, uint32_t tid)
{
	FOR_EACH (const struct stuck_thread, stuck, deadlock->threads)
		if (stuck->thread->tid == tid)
			return true;
	return false;
}

void text_deadlock(struct page *page, const struct report *report, const struct deadlock *deadlock)
{
	bool exited = deadlock->kind == DEADLOCK_OWNER_EXITED;
	guint count = deadlock->threads->len;
	const char *noun = deadlock_member_noun(deadlock);

	if (exited)
		page_put(page, STYLE_ALARM, "DEADLOCK: a thread exited without releasing a lock");
	else if (deadlock->kind == DEADLOCK_HELD_AT_FORK)
		page_put(page, STYLE_ALARM, "DEADLOCK: another thread held a lock at the fork");
	else if (count == 1)
		page_put(page, STYLE_ALARM, "DEADLOCK: a %s waits for a lock that it holds", noun);
	else
		page_put(page, STYLE_ALARM, "DEADLOCK: %u %ss wait for one another in a cycle",
			 count, noun);
	page_end_line(page);
	for (guint i = 0; i < count; i++) {
		const struct stuck_thread *stuck =
			&g_array_index(deadlock->threads, struct stuck_thread, i);

		put_stuck(page, report, stuck,
			  deadlock->kind == DEADLOCK_HELD_AT_FORK	  ? "the parent's "
			  : exited && !is_among(deadlock, stuck->held_by) ? "exited "
									  : "");
	}
}

void text_stuck(struct page *page, const struct report *report, const struct report_lock *entry)
{
	const GArray *stalls = report->profile->stalls;
	g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autofree char *name = name_of_lock(entry->lock);
	guint others = 0;

	page_paragraph(page, STYLE_ALARM, 0, "STUCK: %s has had waiters, and no release, for %s",
		       name, quantity_time(entry->stuck_ns).text);
	FOR_EACH (const struct stall, stall, stalls) {
		const struct stuck_thread *waiter = &stall->waiter;

		if (waiter->waits_for != entry->lock)
			continue;

		struct callers callers = callers_of_lock(waiter->stack, entry->lock->info.layer);

		if (g_hash_table_add(places, text_stack_key(page, waiter->stack, &callers)) &&
		    g_hash_table_size(places) <= MOST_STUCK_PLACES)
			put_stuck(page, report, waiter, "");
		else
			others++;
	}
	if (!others)
		return;
	page_line(page, STYLE_FAINT, 2, "and %s more %s%s", quantity_count(others).text,
		  lock_waiter_noun(entry->lock), plural(others));
}

void text_hangs(struct page *page, const struct report *report)
{
	const GPtrArray *deadlocks = report->profile->deadlocks;
	guint count = 0;

	for (guint i = 0; i < deadlocks->len; i++) {
		page_end_line(page);
		text_deadlock(page, report, deadlocks->pdata[i]);
	}
	FOR_EACH_POINTER (const struct report_lock, entry, report->stuck) {
		if (entry->deadlock || (++count > MOST_STUCK_LOCKS && !page->options->verbose))
			continue;
		page_end_line(page);
		text_stuck(page, report, entry);
	}
	if (count <= MOST_STUCK_LOCKS || page->options->verbose)
		return;
	page_line(page, STYLE_FAINT, 0, "and %u more stuck; -v shows all",
		  count - MOST_STUCK_LOCKS);
}
