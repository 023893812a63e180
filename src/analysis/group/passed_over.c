/*
 * The waits of those threads move, with whatever blame an owner was given at the trace's end. The
 * blame that releases have earned stays, and is later cut down to the waiting that stays.
 */
#include "analysis/group/passed_over.h"

#include "base/arithmetic.h"
#include "base/each.h"
#include "profile/copy.h"
#include "profile/traits.h"

/* A queue that is served in order would have come to a waiter after this many releases for each. */
#define RELEASES_FOR_EACH_WAITER 2
/* One long hold is booked in parts, as slices end or its waiter wakes, but they are this long. */
#define LEAST_HOLD_NS 50000000

/* Only a trace's last slice says which waits go on. In another, one must be from before it. */
static bool is_still_waiting(const struct profile *profile, const struct wait_row *wait)
{
	FOR_EACH_POINTER (const struct wait_row, row, wait->lock->waits)
		if (row->thread->tid == wait->thread->tid && row->stats.in_progress)
			return true;
	return profile->start_ns && wait->stats.max_ns > profile->duration_ns;
}

/* Returns the set of their threads' tids, or NULL if there are none. */
static GHashTable *find_passed_over(const struct profile *profile, const struct lock *lock)
{
	uint64_t window_ns = MAX(profile->duration_ns, NS_PER_S), releases = 0;
	g_autoptr(GHashTable) all = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) tids = g_hash_table_new(NULL, NULL);

	FOR_EACH_POINTER (const struct wait_row, row, lock->waits) {
		g_hash_table_add(all, GUINT_TO_POINTER(row->thread->tid));
		releases +=
			row->stats.contended - MIN(row->stats.in_progress, row->stats.contended);
		if (stall_fills(row->stats.max_ns, window_ns) &&
		    stall_fills(row->stats.wait_ns, profile->duration_ns) &&
		    is_still_waiting(profile, row))
			g_hash_table_add(tids, GUINT_TO_POINTER(row->thread->tid));
	}
	return g_hash_table_size(tids) && releases >= RELEASES_FOR_EACH_WAITER *
							      (uint64_t)g_hash_table_size(all)
		       ? g_steal_pointer(&tids)
		       : NULL;
}

static bool is_among(GHashTable *tids, const struct thread *thread)
{
	return g_hash_table_contains(tids, GUINT_TO_POINTER(thread->tid));
}

/* It is added if it is new. */
static struct lock *stuck_part_of(struct profile *into, const struct lock *lock)
{
	g_autofree char *key = g_strconcat("passed-over:", lock->info.key, NULL);
	g_autofree char *name = g_strconcat(lock->info.name, " (not released)", NULL);
	struct lock_info info = lock->info;

	info.key = key;
	info.name = name;
	return profile_lock(into, &info);
}

/* An owner is the stuck waiters' if one hold of its has kept a thread waiting throughout. */
static GHashTable *find_keepers(const struct profile *profile, const struct lock *lock)
{
	GHashTable *tids = g_hash_table_new(NULL, NULL);

	FOR_EACH_POINTER (const struct hold_row, row, lock->holds)
		if (row->evidence == EVIDENCE_OWNER && row->held_ns >= row->count * LEAST_HOLD_NS &&
		    stall_fills(row->blame_ns, profile->duration_ns))
			g_hash_table_add(tids, GUINT_TO_POINTER(row->thread->tid));
	return tids;
}

struct splitting {
	const struct profile *from;
	struct profile *into;
	struct copier *copier;
	/* What a thread that is passed over is blocked on is the stuck part of a lock. */
	struct copier *stuck_copier;
};

static void split(const struct splitting *splitting, const struct lock *lock, GHashTable *tids)
{
	g_autoptr(GHashTable) keepers = find_keepers(splitting->from, lock);
	struct copier *const copiers[] = { splitting->copier, splitting->stuck_copier };
	struct lock *const parts[] = { copier_lock(splitting->copier, lock),
				       stuck_part_of(splitting->into, lock) };

	FOR_EACH_POINTER (const struct wait_row, row, lock->waits)
		copier_add_wait(splitting->copier, parts[is_among(tids, row->thread)], row);
	FOR_EACH_POINTER (const struct hold_row, row, lock->holds)
		copier_add_row(splitting->copier, &hold_rows, parts[is_among(keepers, row->thread)],
			       row);
	FOR_EACH_POINTER (const struct activity_row, row, lock->activities) {
		bool is_stuck = is_among(keepers, row->thread);

		copier_add_row(copiers[is_stuck], &activity_rows, parts[is_stuck], row);
	}
}

/* Returns 0 unless it has just one. */
static uint32_t only_holder_of(const struct lock *lock)
{
	uint32_t tid = 0;

	FOR_EACH_POINTER (const struct hold_row, row, lock->holds) {
		if (tid && tid != row->thread->tid)
			return 0;
		tid = row->thread->tid;
	}
	return tid;
}

/* The stalls that the trace has found are of all the lock's waiters, and go by its oldest queue. */
static void restate_stalls(struct profile *into, const struct lock *stuck, const struct lock *rest)
{
	g_autoptr(GHashTable) holders = g_hash_table_new(NULL, NULL);

	for (guint i = into->stalls->len; i--;) {
		const struct stuck_thread *waiter =
			&g_array_index(into->stalls, struct stall, i).waiter;

		if (waiter->waits_for != rest)
			continue;
		g_hash_table_insert(holders, GUINT_TO_POINTER(waiter->thread->tid),
				    GUINT_TO_POINTER(waiter->held_by));
		g_array_remove_index(into->stalls, i);
	}
	FOR_EACH_POINTER (const struct wait_row, row, stuck->waits) {
		void *held_by = g_hash_table_lookup(holders, GUINT_TO_POINTER(row->thread->tid));
		struct stall stall = { { row->thread, row->stack, stuck,
					 GPOINTER_TO_UINT(held_by) ?: only_holder_of(stuck) },
				       row->stats.max_ns };

		if (stall_fills(stall.unreleased_ns, into->duration_ns))
			g_array_append_val(into->stalls, stall);
	}
}

static void move_long_waits(struct profile *into, const struct lock *stuck, const struct lock *rest)
{
	FOR_EACH (struct long_wait, wait, into->long_waits)
		if (wait->lock == rest && stall_fills(wait->wait_ns, into->duration_ns))
			*wait = (struct long_wait){ wait->thread, wait->stack, stuck,
						    wait->begin_ns, .wait_ns = wait->wait_ns };
}

/* `passed_over` has the set of tids for each lock that has any. */
static struct profile *separate(const struct profile *from, GHashTable *passed_over)
{
	struct profile *into = profile_create(from->mode);
	g_autoptr(copier_t) copier = copier_create(into);
	g_autoptr(copier_t) stuck_copier = copier_create(into);

	FOR_EACH_POINTER (const struct lock, lock, from->locks)
		if (g_hash_table_contains(passed_over, lock))
			copier_redirect(stuck_copier, lock, stuck_part_of(into, lock));
	FOR_EACH_POINTER (const struct lock, lock, from->locks) {
		GHashTable *tids = g_hash_table_lookup(passed_over, lock);

		if (tids)
			split(&(struct splitting){ from, into, copier, stuck_copier }, lock, tids);
		else
			copier_add_lock(copier, lock);
	}
	copier_add_rest(copier, from);
	FOR_EACH_POINTER (const struct lock, lock, from->locks) {
		if (!g_hash_table_contains(passed_over, lock))
			continue;
		restate_stalls(into, stuck_part_of(into, lock), copier_lock(copier, lock));
		move_long_waits(into, stuck_part_of(into, lock), copier_lock(copier, lock));
	}
	return into;
}

struct profile *passed_over_separate(const struct profile *profile)
{
	g_autoptr(GHashTable) passed_over =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);

	FOR_EACH_POINTER (struct lock, lock, profile->locks) {
		GHashTable *tids =
			lock_traits(&lock->info)->is_many ? find_passed_over(profile, lock) : NULL;

		if (tids)
			g_hash_table_insert(passed_over, lock, tids);
	}
	return g_hash_table_size(passed_over) ? separate(profile, passed_over) : NULL;
}
