/*
 * Ruby's own interpreter. A thread sleeps on a condition variable of its own, whatever it waits
 * for, and the native frames are the same for every Mutex. So all of those are one row.
 */
#include "runtimes/runtime.h"

#define INTERPRETER "ruby ruby2* ruby3* ruby4* libruby*"

static const struct lock_kind gvl = { "ruby_gvl", "GVL", .identity = IDENTITY_PROCESS,
				      .has_own_words = true };
static const struct lock_kind mutex = { "ruby_mutex", "Mutex (all in the process)",
					.identity = IDENTITY_PROCESS, .has_own_words = true };
static const struct lock_kind other_wait = { "condvar", "wait", .idle = true,
					     .identity = IDENTITY_PLACE };

static const struct frame_rule rules[] = {
	{ "gvl_acquire_common [GVL] thread_sched_to_running_common thread_sched_yield", INTERPRETER,
	  .over = { &kind_condvar, &other_wait }, .kind = &gvl },
	{ "rb_mutex_lock do_mutex_lock [Mutex]", INTERPRETER,
	  .over = { &kind_condvar, &other_wait }, .kind = &mutex },
	{ .modules = INTERPRETER,
	  .over = { &kind_condvar },
	  .kind = &other_wait,
	  .reach = REACH_NEXT },
	{ 0 },
};

static const struct fingerprint fingerprints[] = {
	/* Until 3.2, a thread that waits for the GVL also interrupts those blocked elsewhere. */
	{ "[GVL]", .calls = { "rb_native_cond_wait", "pthread_kill" } },
	/* From 3.3, this is where a thread that has had its time gives way. */
	{ "[GVL]", .calls = { "rb_thread_alone", "_setjmp", "rb_native_mutex_lock" } },
	{ "[Mutex]", .calls = { "rb_mutex_trylock", "rb_fiber_scheduler_current" },
	  .is_far = true },
	{ 0 },
};

static void warn_of_frames(struct wait_class *class, const struct wait_scene *scene)
{
	if (scene->space && (class->kind == &mutex || class->kind == &other_wait))
		space_warn_of_gap(
			scene->space, GAP_UNSEEN,
			"Ruby's own functions, so its locks are one row, and its queues "
			"cannot be judged. Thread.list.map(&:backtrace) shows who waits.");
}

const struct runtime runtime_ruby = {
	.kinds = (const struct lock_kind *const[]){ &gvl, &mutex, NULL },
	.rules = rules,
	.system.functions = "rb_native_cond_* rb_native_mutex_* [GVL] [Mutex]",
	.internal.modules = INTERPRETER,
	.refine_wait = warn_of_frames,
	.fingerprints = fingerprints,
	.stripped_modules = INTERPRETER,
};
