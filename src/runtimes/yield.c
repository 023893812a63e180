/*
 * Loops around sched_yield. One that polls for work looks just like one that waits for a lock, so a
 * loop that no runtime knows is a lock's only if its name or its code says so.
 */
#include "runtimes/runtime.h"

/* The call may be in a function that only backs off. */
#define LOOP_FRAMES 3

const struct lock_kind kind_yield = { "sleep", "yield", .idle = true, .identity = IDENTITY_PLACE,
				      .is_sleep = true };
const struct lock_kind kind_yield_spin = { "yield_spin", "spinlock", .identity = IDENTITY_PLACE,
					   .is_sleep = true };

static const struct frame_rule rules[] = {
	{ "sched_yield", .over = { &kind_futex }, .kind = &kind_yield },
	{ "lock *::lock *_lock *::Lock *spinlock* *SpinLock* *::lock_shared *::acquire_lock",
	  .over = { &kind_yield }, .kind = &kind_yield_spin, .reach = REACH_NEXT },
	{ 0 },
};

static void find_spinlock(struct wait_class *class, const struct wait_scene *scene)
{
	if (class->kind != &kind_yield || !scene->space)
		return;
	for (size_t i = 1, looked = 0; i < scene->depth && looked < LOOP_FRAMES; i++) {
		if (scene->frames[i].inlined)
			continue;
		looked++;
		if (space_tries_lock_after(scene->space, &scene->frames[i]))
			class->kind = &kind_yield_spin;
	}
}

const struct runtime runtime_yield = {
	.kinds = (const struct lock_kind *const[]){ &kind_yield_spin, NULL },
	.rules = rules,
	.system.functions = "sched_yield",
	.refine_wait = find_spinlock,
};
