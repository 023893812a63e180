/* The reason for a period off the CPU comes from the thread's state and its two stacks. */
#include "resolve/rows/time_rows.h"

#include "base/patterns.h"
#include "resolve/catalog/stacks.h"

static bool is_idle(const struct raw_stack *user)
{
	struct wait_scene scene = { .frames = stacks_frames(user), .depth = stacks_depth(user) };

	return runtimes_refine(user->class, &scene).kind->idle;
}

static bool sleeps_for_lock(const struct raw_stack *user)
{
	if (user && user->class.kind->is_sleep && !user->class.kind->idle)
		return true;
	FOR_EACH_RUNTIME (runtime)
		for (size_t i = 0; runtime->lock_sleeps && i < stacks_depth(user); i++)
			if (patterns_match(runtime->lock_sleeps, stacks_frames(user)[i].function))
				return true;
	return false;
}

/* A CPU sample has the key of time off the CPU, with the state TASK_IS_RUNNING. */
static const char *reason_of(struct resolver *resolver, const struct tally_key *key)
{
	static const char *const reasons[BLOCKING_COUNT] = {
		[BLOCKING_OTHER] = "other",	[BLOCKING_FUTEX] = "lock",
		[BLOCKING_LOCK] = "lock",	[BLOCKING_IDLE] = "idle",
		[BLOCKING_SLEEP] = "sleep",	[BLOCKING_DISK] = "io",
		[BLOCKING_NETWORK] = "network", [BLOCKING_PIPE] = "pipe",
		[BLOCKING_FAULT] = "fault",
	};
	const struct raw_stack *kernel = resolver_raw_stack(resolver, key->stacks.kernel);
	const struct raw_stack *user = resolver_raw_stack(resolver, key->stacks.user);
	enum blocking blocking = kernel ? kernel->blocking : BLOCKING_OTHER;

	if (key->offcpu.state == TASK_IS_RUNNING)
		return "cpu";
	if (key->offcpu.state == TASK_IS_RUNNABLE)
		return "preempted";
	if (blocking == BLOCKING_FUTEX && user && is_idle(user))
		blocking = BLOCKING_IDLE;
	if ((blocking == BLOCKING_NETWORK || blocking == BLOCKING_SLEEP) && sleeps_for_lock(user))
		blocking = BLOCKING_LOCK;
	if (key->offcpu.state == TASK_IS_IO && blocking != BLOCKING_FAULT)
		blocking = BLOCKING_DISK;
	return reasons[blocking];
}

void time_rows_add(struct resolver *resolver, const struct tally *tally)
{
	static const char states[] = {
		[TASK_IS_RUNNING] = 'R', [TASK_IS_RUNNABLE] = 'R', [TASK_IS_SLEEPING] = 'S',
		[TASK_IS_BLOCKED] = 'D', [TASK_IS_IO] = 'D',	   [TASK_IS_STOPPED] = 'T',
	};
	const struct tally_key *key = &tally->key;
	struct time_row row = {
		.thread = resolver_thread(resolver, key->thread),
		.stack = resolver_stack(resolver, key->stacks.user, key->stacks.kernel),
		.reason = profile_string(resolver->profile, reason_of(resolver, key)),
		.state = states[key->offcpu.state],
		.time_ns = tally->ns,
		.runqueue_ns = tally->offcpu.runqueue_ns,
		.count = key->offcpu.is_continued ? 0 : tally->count,
	};

	resolver_waker(resolver, key->offcpu.waker, &row);
	profile_add_time(resolver->profile, &row);
}
