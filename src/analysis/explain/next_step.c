/* The step follows from a deadlock, from the type of what is waited for, or from its diagnosis. */
#include "analysis/explain/next_step.h"

#include "profile/traits.h"

static const char *const steps[DIAGNOSIS_KIND_COUNT] = {
	[DIAGNOSIS_NONE] = "hold that lock for less long, or give it fewer users",
	[DIAGNOSIS_BLOCKED_HOLDER] = "move the call that blocks out from under that lock",
	[DIAGNOSIS_LONG_COMPUTATION] = "do that work before or after the hold, or split the lock",
	[DIAGNOSIS_PREEMPTED_HOLDER] = "give the program more CPU, or run fewer threads",
	[DIAGNOSIS_PRIORITY_INVERSION] =
		"raise the holder's priority, or use a lock that inherits priority",
	[DIAGNOSIS_CHAIN] = "start with the last lock of the chain, which holds up all the others",
	[DIAGNOSIS_SHORT_HOLDS] = "take that lock less often: do more in each hold, or split it",
	[DIAGNOSIS_WRITER_BLOCKS_READERS] =
		"prepare the change outside the lock, and take it only to put that in place",
	[DIAGNOSIS_THUNDERING_HERD] = "wake one waiter for each piece of work, and not all of them",
	[DIAGNOSIS_SPINNING] = "take that lock less often, or use one whose waiters sleep",
};

static const char *step_for_deadlock(const struct deadlock *deadlock)
{
	const struct lock *first =
		g_array_index(deadlock->threads, struct stuck_thread, 0).waits_for;

	if (deadlock->kind == DEADLOCK_OWNER_EXITED)
		return "restart it, and release that lock on every way out of the thread";
	if (deadlock->kind == DEADLOCK_HELD_AT_FORK)
		return "end the child, and hold that lock across the fork, or exec before taking it";
	if (first && lock_traits(&first->info)->is_channel)
		return "end one of them, and have each side read all that the other may write before it waits";
	return deadlock->threads->len == 1
		       ? "restart it, and release that lock before taking it again"
		       : "restart it, and take these locks in the same order everywhere";
}

static const char *choose(const struct report *report)
{
	const struct report_lock *entry = report->verdict.entry;
	const struct lock_traits *traits = entry ? lock_traits(&entry->lock->info) : NULL;

	if (report->profile->deadlocks->len)
		return step_for_deadlock(report->profile->deadlocks->pdata[0]);
	if (entry && entry->stuck_ns && traits->hung_step)
		return traits->hung_step;
	if (!entry || (traits->step && (!entry->stuck_ns || entry->lock->info.inferred ||
					entry->lock->info.is_blocking)))
		return traits ? traits->step : steps[DIAGNOSIS_NONE];
	if (entry->stuck_ns && !entry->blame_ns)
		return "look for a way out of that function that keeps the lock; only a restart frees it";
	if (entry->stuck_ns)
		return "end what its holder is doing or waiting for, or restart it";
	return steps[entry->diagnosis] ?: steps[DIAGNOSIS_NONE];
}

void next_step_find(struct report *report)
{
	struct verdict *verdict = &report->verdict;

	if (verdict->text && !verdict->step &&
	    (verdict->kind == VERDICT_LOCKS || verdict->kind == VERDICT_BLOCKED))
		verdict->step = g_strdup(choose(report));
}
