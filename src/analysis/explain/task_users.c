/* The census does not tell tasks apart, so the function in which they began stands for who they
 * are. */
#include "analysis/explain/task_users.h"

#include "analysis/explain/thread_time.h"
#include "analysis/judge/clues.h"
#include "base/each.h"
#include "profile/traits.h"

static const char *start_of(const struct stack *stack)
{
	for (uint32_t i = stack->depth; i--;)
		if (!frame_is_standard(stack->frames[i]))
			return stack->frames[i]->function;
	return NULL;
}

/* A task that runs may have no stack, and is then taken to be one of them. */
static bool is_working(const struct census_row *row, GHashTable *starts)
{
	if (row->task == TASK_RUNS && !row->stack->depth)
		return true;
	return (row->task == TASK_RUNS || row->task == TASK_READY || row->task == TASK_SLEEP ||
		row->task == TASK_FUTURE || row->seen == SEEN_REPLY || row->seen == SEEN_FULL) &&
	       g_hash_table_contains(starts, start_of(row->stack));
}

struct task_users task_users_find(const struct report *report, const GPtrArray *locks)
{
	const struct profile *profile = report->profile;
	g_autoptr(GHashTable) starts = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
	struct task_users users = { "task", .cpus = profile->cpu_count };
	bool has_one_loop = false;

	FOR_EACH_POINTER (const struct lock, lock, locks) {
		const struct report_lock *entry = report_find(report, lock);

		users.noun = lock_task_noun(lock) ?: users.noun;
		users.waiting += profile_count(profile, entry->stats.wait_ns);
		users.lack_gain |=
			entry->stuck_ns || entry->deadlock || lock_traits(&lock->info)->lacks_gain;
		FOR_EACH_POINTER (const struct wait_row, row, lock->waits) {
			g_hash_table_add(starts, (void *)start_of(row->stack));
			g_hash_table_add(pids, GUINT_TO_POINTER(row->thread->pid));
			has_one_loop |= !g_strcmp0(row->thread->comm, TASKS_COROUTINE);
		}
	}
	FOR_EACH_POINTER (const struct census_row, row, profile->census)
		if (row->task && g_hash_table_contains(pids, GUINT_TO_POINTER(row->thread->pid)) &&
		    is_working(row, starts))
			users.working += profile_count(profile, row->time_ns);
	FOR_EACH_VALUE (const struct thread_sum, sum, report->thread_sums)
		if (g_hash_table_contains(pids, GUINT_TO_POINTER(sum->pid)))
			users.running += profile_count(profile, sum->parts_ns[PART_RUNNING]);
	if (has_one_loop)
		users.cpus = MIN(users.cpus, g_hash_table_size(pids));
	return users;
}
