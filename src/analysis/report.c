/*
 * Runs the steps of the analysis in order. First group/ decides what the locks are. Then each lock
 * gets an entry with its totals, from which the gains and the verdict follow. The entries are
 * ranked and cut to --top. Last, explain/ shares out blame and diagnoses, but only for the locks
 * that are listed or referred to, since that is the slow part.
 */
#include "analysis/report.h"

#include "analysis/cause/cause.h"
#include "analysis/explain/next_step.h"
#include "analysis/explain/blame.h"
#include "analysis/explain/diagnosis.h"
#include "analysis/explain/gain.h"
#include "analysis/explain/held_up.h"
#include "analysis/explain/idle_places.h"
#include "analysis/explain/thread_time.h"
#include "analysis/explain/verdict.h"
#include "analysis/explain/whose.h"
#include "analysis/group/grouping.h"
#include "analysis/judge/judge.h"
#include "analysis/rank/groups.h"
#include "analysis/rank/measures.h"
#include "analysis/rank/timed_holds.h"
#include "analysis/rank/times.h"
#include "analysis/rank/worst.h"
#include "base/each.h"
#include "profile/traits.h"

static struct report_lock *entry_create(const struct report *report, const struct lock *lock)
{
	struct report_lock *entry = g_new0(struct report_lock, 1);
	struct wait_stats *stats = &entry->stats;

	entry->lock = lock;
	entry->family = g_hash_table_lookup(report->family_by_lock, lock);
	entry->is_family = entry->family && view_merges_families(&report->view);
	FOR_EACH_POINTER (const struct wait_row, row, lock->waits)
		wait_stats_add(stats, &row->stats);
	measures_derive(entry, report->profile);
	return entry;
}

static void entry_destroy(void *data)
{
	struct report_lock *entry = data;

	wait_stats_clear(&entry->stats);
	g_clear_pointer(&entry->waiters, g_array_unref);
	g_clear_pointer(&entry->holders, g_array_unref);
	g_clear_pointer(&entry->activities, g_array_unref);
	gain_clear(&entry->gain);
	g_free(entry->diagnosis_text);
	g_free(entry);
}

static bool has_waits(const struct report_lock *entry)
{
	return entry->stats.wait_ns || entry->stats.contended;
}

/* A lock that a holder or a deadlock waits for needs an id, even if it has no waits of its own. */
static void mark_references(struct report *report)
{
	const struct profile *profile = report->profile;

	FOR_EACH_POINTER (const struct lock, lock, profile->locks) {
		if (!report_find(report, lock)->stats.wait_ns)
			continue;
		FOR_EACH_POINTER (const struct activity_row, row, lock->activities)
			if (row->blocked_on)
				report_find(report, row->blocked_on)->referred_to = true;
	}
	FOR_EACH_POINTER (const struct deadlock, deadlock, profile->deadlocks) {
		FOR_EACH (const struct stuck_thread, stuck, deadlock->threads) {
			struct report_lock *entry = report_find(report, stuck->waits_for);

			if (entry) {
				entry->referred_to = true;
				entry->deadlock = deadlock;
			}
		}
	}
}

static void find_stuck(struct report *report)
{
	const GArray *stalls = report->profile->stalls;

	FOR_EACH (const struct stall, stall, stalls) {
		struct report_lock *entry = report_find(report, stall->waiter.waits_for);
		const struct lock_info *info = &entry->lock->info;

		if (entry->stuck_ns || (info->idle && !info->is_blocking) ||
		    !stall_fills(stall->unreleased_ns, report->profile->duration_ns))
			continue;
		entry->stuck_ns = stall->unreleased_ns;
		entry->referred_to = true;
		if (!info->is_blocking)
			g_ptr_array_add(report->stuck, entry);
	}
}

static int compare_entries(const void *left, const void *right, void *data)
{
	const struct report_lock *a = *(void *const *)left, *b = *(void *const *)right;
	int order = measures_compare(a, b, *(enum sort_key *)data);

	return order ? order : g_strcmp0(a->lock->info.key, b->lock->info.key);
}

static void add_to_totals(struct report *report, struct report_lock *entry)
{
	const struct lock_info *info = &entry->lock->info;
	const char *noun = lock_task_noun(entry->lock);

	if (info->is_blocking)
		g_ptr_array_add(report->blocked, entry);
	if (report_ranks(report, entry->lock)) {
		g_ptr_array_add(report->locks, entry);
		report->layer_ns[info->layer] += entry->stats.wait_ns;
		if (noun) {
			report->task_ns += entry->stats.wait_ns;
			report->task_noun =
				report->task_noun && report->task_noun != noun ? "task" : noun;
		}
		return;
	}
	if (info->is_blocking)
		return;
	g_ptr_array_add(report->idle_waits, entry);
	report->idle_ns += entry->stats.wait_ns;
}

static bool is_effect(const struct report_lock *entry)
{
	return lock_traits(&entry->lock->info)->is_backlog ||
	       (entry->stuck_ns && held_up_is_loop(entry));
}

/* A hang comes first, and threads that wait say more than the requests that queue behind them. */
static int compare_blocked(const void *left, const void *right)
{
	const struct report_lock *a = *(void *const *)left, *b = *(void *const *)right;
	int order = ascending(!a->stuck_ns, !b->stuck_ns);

	if (!order)
		order = ascending(is_effect(a), is_effect(b));
	return order ? order : compare_entries(left, right, &(enum sort_key){ SORT_TOTAL });
}

/* With --idle they have their ids as locks. Returns the next id. */
static uint32_t number_blocked(struct report *report, uint32_t next_id)
{
	g_ptr_array_set_size(report->blocked,
			     (int)view_count_listed(&report->view, report->blocked->len));
	FOR_EACH_POINTER (struct report_lock, entry, report->blocked)
		entry->id = entry->id ? entry->id : next_id++;
	return next_id;
}

/* Sorts and numbers the entries, and cuts them to --top. Returns the length before the cut. */
static uint32_t rank(struct report *report, GPtrArray *entries, uint32_t first_id)
{
	uint32_t count = entries->len;

	g_ptr_array_sort_with_data(entries, compare_entries, &report->view.sort);
	for (guint i = 0; i < count; i++)
		((struct report_lock *)entries->pdata[i])->id = first_id + i;
	g_ptr_array_set_size(entries, (int)view_count_listed(&report->view, count));
	return count;
}

/* Adds a lock that is not listed, but that something listed refers to. */
static void relate(struct report *report, GPtrArray *listed, struct report_lock *entry)
{
	if (!entry || entry->waiters)
		return;
	blame_reconcile(report, entry);
	g_ptr_array_add(report->related, entry);
	g_ptr_array_add(listed, entry);
}

/* Reconciles and diagnoses the listed locks, and the others that hangs or holders lead to. */
static void explain(struct report *report)
{
	g_autoptr(GPtrArray) listed = g_ptr_array_new();

	g_ptr_array_extend(listed, report->locks, NULL, NULL);
	g_ptr_array_extend(listed, report->idle_waits, NULL, NULL);
	FOR_EACH_POINTER (struct report_lock, entry, report->blocked)
		if (!g_ptr_array_find(report->locks, entry, NULL))
			g_ptr_array_add(listed, entry);
	for (guint i = 0; i < listed->len; i++)
		blame_reconcile(report, listed->pdata[i]);
	for (guint i = 0; i < report->profile->locks->len; i++) {
		struct report_lock *entry = report_find(report, report->profile->locks->pdata[i]);

		if (entry->deadlock || entry->stuck_ns)
			relate(report, listed, entry);
	}
	FOR_EACH_POINTER (const struct long_wait, wait, report->worst_waits)
		relate(report, listed, report_find(report, wait->lock));
	for (guint i = 0; i < listed->len; i++) {
		const struct report_lock *entry = listed->pdata[i];

		FOR_EACH (const struct site, site, entry->activities)
			relate(report, listed, site->blocked_on);
	}
	FOR_EACH_POINTER (struct report_lock, entry, listed) {
		diagnose(report, entry);
		if (entry->lock->info.is_blocking)
			held_up_explain(entry);
	}
	g_ptr_array_sort_with_data(report->related, compare_entries, &report->view.sort);
}

/* Locks that nobody waited for get the last ids. */
static void list_unwaited(struct report *report, uint32_t next_id)
{
	bool is_merged = view_merges_families(&report->view);
	uint32_t room = report->view.top ? report->view.top - report->locks->len : UINT32_MAX;

	for (guint i = 0; !is_merged && i < report->holds->len; i++) {
		const struct hold_sum *sum = report->holds->pdata[i];
		struct report_lock *entry = report_find(report, sum->lock);

		entry->holds = sum;
		if (entry->id || report->unwaited->len == room)
			continue;
		entry->id = next_id++;
		blame_reconcile(report, entry);
		g_ptr_array_add(report->unwaited, entry);
	}
}

/* Totals and ranks all locks. Those that a filter left only as context just get an id. */
static void rank_all(struct report *report)
{
	const struct profile *profile = report->profile;
	g_autoptr(GPtrArray) context = g_ptr_array_new();

	for (guint i = 0; i < profile->locks->len; i++) {
		struct report_lock *entry = report_find(report, profile->locks->pdata[i]);

		if (report_is_context(report, entry->lock))
			g_ptr_array_add(context, entry);
		else if (has_waits(entry) || entry->referred_to)
			add_to_totals(report, entry);
	}
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		report->layer_ns[layer] += profile->lost.layer_ns[layer];
		report->wait_ns += report->layer_ns[layer];
	}

	g_autoptr(GPtrArray) ranked = g_ptr_array_copy(report->locks, NULL, NULL);

	g_ptr_array_sort(report->blocked, compare_blocked);
	if (mode_shows_locks(profile->mode)) {
		struct gain of_all = gains_find(report, ranked);

		verdict_find(report, ranked, &of_all);
		gain_clear(&of_all);
	}
	idle_places_find(report);

	/* The ids follow the order on the screen. */
	bool is_blocked_first = report->verdict.kind == VERDICT_BLOCKED && !report->view.idle;
	uint32_t first_id = is_blocked_first ? number_blocked(report, 1) : 1;

	report->lock_count = rank(report, report->locks, first_id);
	first_id = number_blocked(report, first_id + report->lock_count);
	report->idle_count = rank(report, report->idle_waits, first_id);
	first_id += report->idle_count;
	list_unwaited(report, first_id + rank(report, context, first_id));
	groups_rank(report, ranked);
}

struct report *report_create(const struct profile *profile, const struct view_options *view)
{
	struct report *report = g_new0(struct report, 1);

	report->profile = profile;
	report->view = *view;
	grouping_name_locks(report);
	/* Thread time is of all locks, so it comes before the filter. */
	thread_time_find(report);
	grouping_filter(report);
	timed_holds_find(report);
	grouping_join_families(report);
	profile = report->profile;
	report->locks = g_ptr_array_new();
	report->idle_waits = g_ptr_array_new();
	report->blocked = g_ptr_array_new();
	report->related = g_ptr_array_new();
	report->unwaited = g_ptr_array_new();
	report->stuck = g_ptr_array_new();
	report->by_lock = g_hash_table_new_full(NULL, NULL, NULL, entry_destroy);

	for (guint i = 0; i < profile->locks->len; i++)
		g_hash_table_insert(report->by_lock, profile->locks->pdata[i],
				    entry_create(report, profile->locks->pdata[i]));
	mark_references(report);
	find_stuck(report);
	rank_all(report);
	report->worst_waits = worst_find(report, view->worst);
	explain(report);
	whose_find(report);
	cause_find(report);
	next_step_find(report);
	times_rank(report);
	return report;
}

void report_destroy(struct report *report)
{
	g_ptr_array_unref(report->locks);
	g_ptr_array_unref(report->idle_waits);
	g_ptr_array_unref(report->blocked);
	g_ptr_array_unref(report->related);
	g_ptr_array_unref(report->unwaited);
	g_ptr_array_unref(report->stuck);
	timed_holds_clear(report);
	g_ptr_array_unref(report->worst_waits);
	g_free(report->verdict.text);
	g_free(report->verdict.next);
	g_free(report->verdict.step);
	cause_clear(&report->cause);
	judged_clear(&report->judged);
	thread_time_clear(report);
	g_ptr_array_unref(report->groups);
	g_array_unref(report->times);
	g_array_unref(report->reasons);
	g_hash_table_unref(report->by_lock);
	g_clear_pointer(&report->context, g_hash_table_unref);
	g_ptr_array_unref(report->families);
	g_hash_table_unref(report->family_by_lock);
	profile_destroy(report->merged);
	profile_destroy(report->unmerged);
	g_free(report->largest_idle.name);
	g_free(report);
}
