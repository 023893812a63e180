/*
 * Each thread that waits with no timeout has an edge to its lock's owner, or to the one thread that
 * can end its wait for a pipe, a socket or a child. A cycle of such edges is a deadlock,
 * and so are the waiters of a lock whose owner has exited.
 *
 * Nothing is stopped, so the owners were read at different moments. They still show one moment if
 * every thread concerned has slept from before the first reading until after the last. So the
 * threads are listed once more before a deadlock is reported.
 */
#include "resolve/hangs/deadlocks.h"

#include "base/each.h"

struct search {
	struct resolver *resolver;
	GHashTable *waits; /* by snapshot: the struct stuck of a wait that cannot end alone */
	GHashTable *still; /* the stall_ids of a pass after the reading; made when first needed */
	struct lister lister;
};

/* Such a waiter wakes all the time, but cannot get past an owner that sleeps. */
static bool outlasts_timeouts(const struct stuck *stuck)
{
	return stuck->object->kind && stuck->object->kind->outlasts_timeouts && stuck->owner;
}

static bool is_still_asleep(struct search *search, const struct thread_snapshot *snapshot)
{
	if (!search->still) {
		g_autoptr(GArray) after = search->lister.list(search->lister.context);

		search->still = g_hash_table_new(NULL, NULL);
		FOR_EACH (const struct thread_snapshot, thread, after)
			if (thread->state > TASK_IS_RUNNABLE)
				g_hash_table_add(search->still, GSIZE_TO_POINTER(thread->stall_id));
	}
	return g_hash_table_contains(search->still, GSIZE_TO_POINTER(snapshot->stall_id));
}

static void report(struct search *search, enum deadlock_kind kind, const GPtrArray *members)
{
	g_autofree struct stuck_thread *threads = g_new0(struct stuck_thread, members->len);
	struct resolver *resolver = search->resolver;

	FOR_EACH_POINTER (const struct stuck, member, members)
		if (!outlasts_timeouts(member) && !is_still_asleep(search, member->waiter))
			return;
	for (guint i = 0; i < members->len; i++)
		threads[i] = owners_describe(resolver, members->pdata[i]);
	profile_add_deadlock(resolver->profile, kind, threads, members->len);
}

/*
 * Follows owners from one waiter, and removes each wait that it passes. A thread waits for only one
 * other, so a walk ends at a thread that is free, on an earlier walk, or in a new cycle.
 */
static void walk(struct search *search, const struct stuck *from)
{
	g_autoptr(GPtrArray) path = g_ptr_array_new();
	const struct thread_snapshot *at = from->waiter;
	void *stuck;

	while (at && g_hash_table_steal_extended(search->waits, at, NULL, &stuck)) {
		g_ptr_array_add(path, stuck);
		at = ((const struct stuck *)stuck)->owner;
	}
	for (guint i = 0; at && i < path->len; i++) {
		if (((const struct stuck *)path->pdata[i])->waiter == at) {
			g_ptr_array_remove_range(path, 0, i);
			report(search, DEADLOCK_CYCLE, path);
			return;
		}
	}
}

bool deadlocks_may_include(const struct scan *scan, const struct stuck *stuck)
{
	return outlasts_timeouts(stuck) ||
	       (snapshot_waits_without_end(stuck->waiter) && !stuck->has_other_way_out &&
		scan_is_still(scan, stuck->waiter));
}

void deadlocks_find(struct resolver *resolver, struct lister lister, const struct scan *scan,
		    const GArray *stuck)
{
	g_autoptr(GHashTable) orphans =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	g_autoptr(GHashTable) waits = g_hash_table_new(NULL, NULL);
	struct search search = { .resolver = resolver, .waits = waits, .lister = lister };

	FOR_EACH (struct stuck, one, stuck) {
		if (scan && !deadlocks_may_include(scan, one))
			continue;
		g_hash_table_insert(waits, (void *)one->waiter, one);
		if (!one->owner_exited)
			continue;
		if (!g_hash_table_contains(orphans, one->object))
			g_hash_table_insert(orphans, one->object, g_ptr_array_new());
		g_ptr_array_add(g_hash_table_lookup(orphans, one->object), one);
	}
	FOR_EACH (const struct stuck, one, stuck)
		walk(&search, one);
	FOR_EACH_VALUE (const GPtrArray, members, orphans) {
		const struct stuck *first = members->pdata[0];

		report(&search,
		       first->was_held_at_fork ? DEADLOCK_HELD_AT_FORK : DEADLOCK_OWNER_EXITED,
		       members);
	}
	g_clear_pointer(&search.still, g_hash_table_unref);
}
