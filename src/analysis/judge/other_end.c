/* Few places come to this, so each goes through all the rows of steps. */
#include "analysis/judge/other_end.h"

#include "base/each.h"

static GHashTable *find_starts(const struct sleeps *sleeps, const struct sleep_place *place)
{
	GHashTable *ids = g_hash_table_new(NULL, NULL);

	FOR_EACH_POINTER (const struct step_row, row, sleeps->profile->steps)
		if (row->link == LINK_START && row->seen == place->seen &&
		    row->what == place->address &&
		    g_hash_table_contains(place->tids, GUINT_TO_POINTER(row->thread->tid)))
			g_hash_table_add(ids, GUINT_TO_POINTER(row->step));
	return ids;
}

static bool comes_after(const struct step_row *row, GHashTable *ids)
{
	return g_hash_table_contains(ids, GUINT_TO_POINTER(row->after));
}

/* An accept mutex is waited for as long as a server is idle. */
static bool has_busy_holder(const struct profile *profile, const struct step_row *waiter,
			    bool is_elsewhere)
{
	FOR_EACH_POINTER (const struct step_row, row, profile->steps)
		if (row->after == waiter->step &&
		    (row->link == LINK_HOLDER || row->link == LINK_CYCLE ||
		     row->link == LINK_SUSPECT) &&
		    row->seen != SEEN_ACCEPT && (row->seen != SEEN_POLL || row->session) &&
		    (!is_elsewhere || row->thread->pid != waiter->thread->pid))
			return true;
	return false;
}

static bool is_held_up(const struct profile *profile, const struct step_row *row,
		       bool by_another_process)
{
	return row->seen == SEEN_STOPPED || row->seen == SEEN_FULL || row->seen == SEEN_BACKLOG ||
	       (row->seen == SEEN_LOCK && has_busy_holder(profile, row, by_another_process));
}

bool other_end_is_at_work(const struct sleeps *sleeps, const struct sleep_place *place)
{
	g_autoptr(GHashTable) starts = find_starts(sleeps, place);
	uint64_t at_work_ns = 0;

	FOR_EACH_POINTER (const struct step_row, row, sleeps->profile->steps) {
		bool is_working = row->link == LINK_PEER && row->seen != SEEN_CLIENT &&
				  (row->session || row->seen == SEEN_RUNNING);

		if (comes_after(row, starts) && (row->link != LINK_AMONG || row->is_timely) &&
		    (is_working || is_held_up(sleeps->profile, row, false)))
			at_work_ns += row->time_ns;
	}
	return at_work_ns > MIN(place->seen_ns, sleeps->profile->duration_ns) / 2;
}

bool other_end_is_stuck(const struct sleeps *sleeps, const struct sleep_place *place)
{
	g_autoptr(GHashTable) reached = find_starts(sleeps, place);

	for (int depth = 1; depth < WALK_MOST_DEPTH; depth++) {
		FOR_EACH_POINTER (const struct step_row, row, sleeps->profile->steps) {
			if (!comes_after(row, reached) ||
			    !sleeps_is_throughout(sleeps, row->longest_ns))
				continue;
			if (is_held_up(sleeps->profile, row, true))
				return true;
			if (row->seen == SEEN_CHILD || row->seen == SEEN_INPUT ||
			    row->seen == SEEN_REPLY)
				g_hash_table_add(reached, GUINT_TO_POINTER(row->step));
		}
	}
	return false;
}
