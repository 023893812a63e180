/*
 * Each wait row, holder or time row is added to the group that its key names. A group keeps its
 * figures in a struct report_lock, so it is measured and sorted as a lock is.
 */
#include "analysis/rank/groups.h"

#include <string.h>

#include "analysis/callers.h"
#include "analysis/explain/blame.h"
#include "analysis/rank/measures.h"
#include "base/each.h"
#include "profile/names.h"

#define UNKNOWN "[unknown]"

const char *const grouping_names[GROUPING_COUNT] = {
	NULL, "lock", "caller", "holder", "thread", "process", "cgroup", "dso", "layer",
};

struct grouper {
	struct report *report;
	GHashTable *by_key;
};

static void group_destroy(void *data)
{
	struct report_group *group = data;

	wait_stats_clear(&group->sum.stats);
	g_free(group->key);
	g_free(group);
}

/* Takes the key. The group is not indexed, so locks with one name stay apart. */
static struct report_group *start_group(struct grouper *grouper, char *key)
{
	struct report_group *group = g_new0(struct report_group, 1);

	group->key = key;
	g_ptr_array_add(grouper->report->groups, group);
	return group;
}

/* Takes the key. */
static struct report_group *find_group(struct grouper *grouper, char *key)
{
	struct report_group *group = g_hash_table_lookup(grouper->by_key, key);

	if (group) {
		g_free(key);
		return group;
	}
	group = start_group(grouper, key);
	g_hash_table_insert(grouper->by_key, key, group);
	return group;
}

/* Locks are added one after the other, so a running sum finds the one with the largest part. */
static void add(struct report_group *group, const struct report_lock *entry,
		const struct wait_stats *stats)
{
	wait_stats_add(&group->sum.stats, stats);
	if (group->latest_lock != entry)
		group->latest_lock_ns = 0;
	group->latest_lock = entry;
	group->latest_lock_ns += stats->wait_ns;
	if (entry && group->latest_lock_ns > group->main_lock_ns) {
		group->main_lock = entry;
		group->main_lock_ns = group->latest_lock_ns;
	}
}

static void add_time(struct grouper *grouper, const char *key, const struct report_lock *entry,
		     uint64_t time_ns)
{
	if (time_ns)
		add(find_group(grouper, g_strdup(key)), entry,
		    &(struct wait_stats){ .wait_ns = time_ns });
}

static char *function_key(const struct frame *origin)
{
	return origin ? name_of_frame(origin, true) : g_strdup(UNKNOWN);
}

static char *task_key(const char *name, const char *kind, uint32_t id)
{
	if (!name || !*name)
		name = UNKNOWN;
	return id ? g_strdup_printf("%s (%s %u)", name, kind, id) : g_strdup(name);
}

static char *row_key(enum grouping by, const struct thread *thread, const struct frame *origin)
{
	switch (by) {
	case BY_THREAD:
		return task_key(thread->comm, "tid", thread->tid);
	case BY_PROCESS:
		return task_key(thread->process, "pid", thread->pid);
	case BY_CGROUP:
		return g_strdup(thread->cgroup ? thread->cgroup : UNKNOWN);
	case BY_DSO:
		return g_strdup(origin && origin->module ? origin->module : UNKNOWN);
	default:
		return function_key(origin);
	}
}

static void add_waiters(struct grouper *grouper, const struct report_lock *entry)
{
	FOR_EACH_POINTER (const struct wait_row, row, entry->lock->waits) {
		const struct frame *origin = origin_of_wait(row->stack, entry->lock->info.layer);

		if (row->stats.wait_ns || row->stats.contended)
			add(find_group(grouper,
				       row_key(grouper->report->view.by, row->thread, origin)),
			    entry, &row->stats);
	}
}

static void add_holders(struct grouper *grouper, const struct report_lock *entry)
{
	/* The entry itself has its holders only if it is listed. */
	struct report_lock blamed = *entry;

	blame_reconcile(grouper->report, &blamed);
	FOR_EACH (const struct site, site, blamed.holders) {
		g_autofree char *key =
			function_key(origin_of_wait(site->stack, entry->lock->info.layer));

		add_time(grouper, key, entry, site->time_ns);
	}
	add_time(grouper, "[wake-up delay]", entry, blamed.wakeup_ns);
	add_time(grouper, "[unattributed]", entry, blamed.unattributed_ns);
	g_array_unref(blamed.waiters);
	g_array_unref(blamed.holders);
	g_array_unref(blamed.activities);
}

static void add_lock(struct grouper *grouper, const struct report_lock *entry)
{
	const struct lock_info *info = &entry->lock->info;

	switch (grouper->report->view.by) {
	case BY_LOCK:
		add(start_group(grouper, g_strdup(info->name)), entry, &entry->stats);
		break;
	case BY_LAYER:
		add(find_group(grouper, g_strdup(layer_names[info->layer])), entry, &entry->stats);
		break;
	case BY_HOLDER:
		add_holders(grouper, entry);
		break;
	default:
		add_waiters(grouper, entry);
	}
}

static void add_time_row(struct grouper *grouper, const struct time_row *row)
{
	const struct frame *origin = origin_of_time(row->stack, time_is_sampled(row->reason));
	struct report_group *group =
		find_group(grouper, row_key(grouper->report->view.by, row->thread, origin));

	add(group, NULL, &(struct wait_stats){ .wait_ns = row->time_ns, .contended = row->count });
	group->runqueue_ns += row->runqueue_ns;
}

static int compare_groups(const void *left, const void *right, void *data)
{
	const struct report_group *a = *(void *const *)left, *b = *(void *const *)right;
	int order = measures_compare(&a->sum, &b->sum, *(enum sort_key *)data);

	return order ? order : strcmp(a->key, b->key);
}

void groups_rank(struct report *report, const GPtrArray *ranked)
{
	const struct profile *profile = report->profile;
	g_autoptr(GHashTable) by_key = g_hash_table_new(g_str_hash, g_str_equal);
	struct grouper grouper = { report, by_key };

	report->groups = g_ptr_array_new_with_free_func(group_destroy);
	if (report->view.by == BY_NOTHING)
		return;
	for (guint i = 0; i < ranked->len; i++)
		add_lock(&grouper, ranked->pdata[i]);
	for (int layer = 0; mode_shows_locks(profile->mode) && layer < LAYER_COUNT; layer++)
		add_time(&grouper, "[lost]", NULL, profile->lost.layer_ns[layer]);
	for (guint i = 0; i < profile->times->len; i++)
		add_time_row(&grouper, profile->times->pdata[i]);

	report->group_count = report->groups->len;
	for (guint i = 0; i < report->group_count; i++)
		measures_derive(&((struct report_group *)report->groups->pdata[i])->sum, profile);
	g_ptr_array_sort_with_data(report->groups, compare_groups, &report->view.sort);
	for (guint i = 0; i < report->group_count; i++)
		((struct report_group *)report->groups->pdata[i])->sum.id = i + 1;
	g_ptr_array_set_size(report->groups,
			     (int)view_count_listed(&report->view, report->group_count));
}
