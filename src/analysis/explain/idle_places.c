/* Sums idle waits by their type and their innermost caller, and keeps the largest sum. */
#include "analysis/explain/idle_places.h"

#include "analysis/callers.h"
#include "analysis/sums.h"
#include "base/each.h"
#include "profile/names.h"

static void add_row(struct idle_place *largest, GHashTable *sums, const struct lock *lock,
		    const struct wait_row *row)
{
	struct callers callers = callers_of_lock(row->stack, LAYER_USER);
	g_autofree char *name = callers.count ? callers_join(&callers, 1) : name_of_lock(lock);
	uint64_t sum_ns =
		sums_add(sums, g_strconcat(lock->info.type, " ", name, NULL), row->stats.wait_ns);

	if (sum_ns <= largest->wait_ns)
		return;
	g_free(largest->name);
	*largest = (struct idle_place){ g_steal_pointer(&name), lock->info.type, sum_ns };
}

void idle_places_find(struct report *report)
{
	g_autoptr(GHashTable) sums = sums_by_text();

	FOR_EACH_POINTER (struct report_lock, entry, report->idle_waits) {
		const struct lock *lock = entry->lock;

		for (guint w = 0; w < lock->waits->len; w++)
			add_row(&report->largest_idle, sums, lock, lock->waits->pdata[w]);
	}
}
