/*
 * A lock whose holders change all the time is not walked from, but the hooks have seen what they
 * do. So its path begins at the step in which those holders wait, at the end of any chain of locks.
 */
#include "analysis/cause/path.h"

#include "analysis/explain/blame.h"
#include "base/each.h"
#include "profile/traits.h"

/* A step is an entry's if it has this part of its waiting, or of its holder's time. */
#define LEAST_PARTS 4

static const char *application_of(const struct stack *stack)
{
	const struct frame *frame = clues_find_application(stack);

	return frame ? frame->function : NULL;
}

static uint64_t time_of_threads(const struct step_sum *sum, GHashTable *tids)
{
	uint64_t time_ns = 0;

	FOR_EACH_POINTER (const struct step_row, row, sum->rows)
		/* A task's connection is any thread's. */
		if (g_hash_table_contains(tids, GUINT_TO_POINTER(row->thread->tid)) ||
		    (row->seen == SEEN_AWAITED && g_hash_table_contains(tids, NULL)))
			time_ns += row->time_ns;
	return time_ns;
}

static bool is_wait_for(const struct step_sum *sum, const struct report_lock *entry)
{
	const struct lock_info *info = &entry->lock->info;

	if (!info->is_blocking)
		return sum->row->seen == SEEN_LOCK;
	if (info->peer)
		return !g_strcmp0(sum->row->what, info->peer);
	return entry->waiters->len && sum->row->seen != SEEN_AWAITED &&
	       !g_strcmp0(application_of(sum->row->stack),
			  application_of(site_at(entry->waiters, 0)->stack));
}

const struct step_sum *path_find_start(const struct step_tree *tree,
				       const struct report_lock *entry)
{
	g_autoptr(GHashTable) tids = g_hash_table_new(NULL, NULL);
	const struct step_sum *best = NULL;
	uint64_t best_ns = 0, all_ns = 0;

	FOR_EACH_POINTER (const struct wait_row, row, entry->lock->waits)
		g_hash_table_add(tids, GUINT_TO_POINTER(row->thread->tid));
	FOR_EACH_POINTER (const struct step_sum, sum, tree_after(tree, 0)) {
		uint64_t time_ns = is_wait_for(sum, entry) ? time_of_threads(sum, tids) : 0;

		/* The same threads may wait for another lock at other times. */
		if (sum->row->seen == SEEN_LOCK && !entry->stuck_ns &&
		    g_strcmp0(sum->row->what, entry->lock->info.name) != 0)
			continue;
		all_ns += time_ns;
		if (time_ns > best_ns) {
			best_ns = time_ns;
			best = sum;
		}
	}
	return entry->lock->info.peer || all_ns >= entry->stats.wait_ns / LEAST_PARTS ? best : NULL;
}

static bool is_in_io(const struct report_lock *entry)
{
	return blame_in_state(entry, HOLDER_IO) > entry->stats.wait_ns / 2;
}

/*
 * A walk has only threads and connections. One request at a time, as long as a hold, is most likely
 * that of the task that holds the lock; for a pool, one for each holder.
 */
static bool keeps_step_with(const struct step_tree *tree, const struct step_sum *sum,
			    const struct report_lock *entry)
{
	const struct site *holder = entry->holders->len ? site_at(entry->holders, 0) : NULL;
	double count = profile_count(tree->profile, sum->time_ns);
	uint64_t hold_ns = holder && holder->count ? holder->held_ns / holder->count : 0;

	if (sum->row->seen != SEEN_AWAITED || sum->row->thread->pid != entry->lock->info.pid ||
	    count < 0.5)
		return false;
	if (is_in_io(entry))
		return true;
	if (count > 1.5 || (!hold_ns && !entry->stuck_ns))
		return count <= 1.5;
	return entry->stuck_ns ? sum->longest_ns >= entry->stuck_ns / 2
			       : sum->longest_ns >= hold_ns / 2 && sum->longest_ns <= 3 * hold_ns;
}

static struct next_step find_holders_start(const struct step_tree *tree,
					   const struct report_lock *entry)
{
	const struct site *activity = entry->activities->len ? site_at(entry->activities, 0) : NULL;
	g_autoptr(GHashTable) tids = g_hash_table_new(NULL, NULL);

	if (activity && activity->state != HOLDER_UNKNOWN &&
	    (activity->state < HOLDER_SLEEP ||
	     activity->time_ns < entry->stats.wait_ns / LEAST_PARTS))
		return (struct next_step){ 0 };
	FOR_EACH_POINTER (const struct hold_row, row, entry->lock->holds)
		g_hash_table_add(tids, GUINT_TO_POINTER(row->thread->tid));
	FOR_EACH_POINTER (const struct step_sum, sum, tree_after(tree, 0)) {
		bool is_seen_so = activity && activity->stack->depth &&
				  !g_strcmp0(application_of(activity->stack),
					     application_of(sum->row->stack));

		if (lock_task_noun(entry->lock) && !lock_traits(&entry->lock->info)->is_loop
			    ? keeps_step_with(tree, sum, entry)
			    : (is_seen_so || entry->lock->info.is_blocking) &&
				      sum->row->seen != SEEN_AWAITED &&
				      sum->row->seen != SEEN_LOCK &&
				      time_of_threads(sum, tids) >=
					      tree->profile->duration_ns / LEAST_PARTS)
			return (struct next_step){ .step = sum,
						   .is_suspect = !is_seen_so &&
								 !(lock_task_noun(entry->lock) &&
								   is_in_io(entry)) };
	}
	return (struct next_step){ 0 };
}

/* What the hooks have seen of a lock's holders is worth more than any suspect. */
static bool leads_on(const struct step_tree *tree, const struct step_sum *start,
		     const struct report_lock *entry)
{
	struct next_step next = tree_choose_next(tree, start);

	if (start->row->seen != SEEN_LOCK)
		return true;
	return next.is_suspect || !next.step ? entry->blame_ns < entry->stats.wait_ns / 2 : true;
}

static void follow_from(const struct step_tree *tree, struct next_step next, GArray *steps)
{
	/* The depth is checked, as a damaged recording may have steps that follow themselves. */
	while ((next.step || next.process) && steps->len < 2 * WALK_MOST_DEPTH) {
		g_array_append_val(steps, next);
		if (!next.step)
			break;
		next = tree_choose_next(tree, next.step);
	}
}

static bool closes_deadlock(const struct profile *profile, const struct step_sum *sum)
{
	FOR_EACH_POINTER (const struct deadlock, deadlock, profile->deadlocks)
		FOR_EACH (const struct stuck_thread, stuck, deadlock->threads)
			if (sum->row->link == LINK_CYCLE &&
			    stuck->thread->tid == sum->row->thread->tid)
				return true;
	return false;
}

/* Puts a way of this length from a step after `id` to a deadlock in `steps`, if there is one. */
static bool find_deadlock(const struct step_tree *tree, uint32_t id, guint length, GArray *steps)
{
	FOR_EACH_POINTER (const struct step_sum, sum, tree_after(tree, id)) {
		struct next_step next = { .step = sum };

		if (length == 1 ? closes_deadlock(tree->profile, sum)
				: find_deadlock(tree, sum->id, length - 1, steps)) {
			g_array_prepend_val(steps, next);
			return true;
		}
	}
	return false;
}

struct path path_find_to_deadlock(const struct step_tree *tree)
{
	struct path path = { .steps = g_array_new(false, false, sizeof(struct next_step)) };

	for (guint length = 2; length <= WALK_MOST_DEPTH + 1 && !path.steps->len; length++)
		find_deadlock(tree, 0, length, path.steps);
	return path;
}

struct path path_find(const struct step_tree *tree, const struct report_lock *entry)
{
	struct path path = { .steps = g_array_new(false, false, sizeof(struct next_step)) };
	struct next_step next = { .step = path_find_start(tree, entry) };

	if (!next.step || !leads_on(tree, next.step, entry)) {
		struct chain chain = chain_follow(entry);

		path.held = chain.length && !chain.beyond ? chain.locks[chain.length - 1] : entry;
		next = path.held->waiters->len ? find_holders_start(tree, path.held)
					       : (struct next_step){ 0 };
	}
	follow_from(tree, next, path.steps);
	return path;
}
