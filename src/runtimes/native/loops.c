/*
 * Loops around sched_yield or a bare futex wait. One that waits for work looks just like one that
 * waits for a lock, so one that no runtime knows is a lock's only if its name or its code says so.
 */
#include "runtimes/runtime.h"

/*
 * How many frames are searched for a test-and-set. The call may be in libc, or in a function that
 * only backs off. The number is a judgement: more could reach a caller that takes some other lock.
 */
#define LOOP_FRAMES 4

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

static const struct lock_kind nameless_mutex = { .type = "futex", .noun = "futex" };

static bool tries_lock_again(const struct wait_scene *scene)
{
	for (size_t i = 0, looked = 0; scene->space && i < scene->depth && looked < LOOP_FRAMES;
	     i++) {
		struct frame frame = scene->frames[i];

		if (frame.inlined)
			continue;
		/* The leaf is at its next instruction, where a caller is one byte before that. */
		frame.offset -= !looked++;
		if (space_tries_lock_after(scene->space, &frame))
			return true;
	}
	return false;
}

static void find_lock(struct wait_class *class, const struct wait_scene *scene)
{
	if (class->kind == &kind_yield && tries_lock_again(scene))
		class->kind = &kind_yield_spin;
	/* A stripped mutex, which must rank even if it is never released. */
	else if (class->kind == &kind_futex && scene->flags & WAIT_ON_TWO &&
		 tries_lock_again(scene))
		class->kind = &nameless_mutex;
}

const struct runtime runtime_loops = {
	.kinds = (const struct lock_kind *const[]){ &kind_yield_spin, NULL },
	.rules = rules,
	.system.functions = "sched_yield",
	.refine_wait = find_lock,
};
