/* Sorts the profile's long waits, and skips each that is an earlier record of a longer one. */
#include "analysis/rank/worst.h"
#include "profile/traits.h"

static int longest_first(const void *left, const void *right)
{
	const struct long_wait *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(a->wait_ns, b->wait_ns);

	return order ? order : ascending(a->begin_ns, b->begin_ns);
}

/*
 * A waiter that is woken and fails to get the lock is recorded in one slice, and again, longer, in
 * the next. Tasks are exempt, since different ones can wait under one thread at the same time.
 */
static bool is_part_of_any(const GPtrArray *longer, const struct long_wait *wait)
{
	for (guint i = 0; !lock_task_noun(wait->lock) && i < longer->len; i++) {
		const struct long_wait *other = longer->pdata[i];

		if (other->thread == wait->thread && other->lock == wait->lock &&
		    wait->begin_ns + wait->wait_ns / 2 - other->begin_ns < other->wait_ns)
			return true;
	}
	return false;
}

GPtrArray *worst_find(const struct report *report, uint32_t most)
{
	const GArray *waits = report->profile->long_waits;
	g_autoptr(GPtrArray) all = g_ptr_array_new();
	GPtrArray *worst = g_ptr_array_new();

	for (guint i = 0; most && i < waits->len; i++) {
		struct long_wait *wait = &g_array_index(waits, struct long_wait, i);

		if (wait->lock && report_ranks(report, wait->lock) &&
		    report_find(report, wait->lock)->id)
			g_ptr_array_add(all, wait);
	}
	g_ptr_array_sort(all, longest_first);
	for (guint i = 0; i < all->len && worst->len < most; i++)
		if (!is_part_of_any(worst, all->pdata[i]))
			g_ptr_array_add(worst, all->pdata[i]);
	return worst;
}

uint64_t worst_begin_unix_ns(const struct report *report, const struct long_wait *wait)
{
	return report->profile->epoch_ns ? report->profile->epoch_ns + wait->begin_ns : 0;
}
