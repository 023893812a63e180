/* CPython's global interpreter lock: a mutex and two condition variables in _PyRuntime. */
#include "base/patterns.h"
#include "runtimes/runtime.h"

static const struct lock_kind gil = { "python_gil", "GIL", .identity = IDENTITY_PROCESS,
				      .has_word_pair = true };

/* Each thread that gets an item from a SimpleQueue wakes the next, just as if it were a lock. */
static const struct lock_kind work_queue = { "posix_sem", "queue", .idle = true };

static const struct frame_rule rules[] = {
	{ "take_gil drop_gil", .over = { &kind_condvar, &kind_mutex }, .kind = &gil },
	{ "queue_SimpleQueue_get*", .over = { &kind_semaphore }, .kind = &work_queue,
	  .reach = REACH_NEXT },
	{ .modules = "_queue.cpython-*",
	  .over = { &kind_semaphore },
	  .kind = &work_queue,
	  .reach = REACH_NEXT },
	{ 0 },
};

static bool is_called_by_interpreter(const struct frame *frames, size_t depth)
{
	size_t caller = 0;

	while (caller < depth && patterns_match("libc.so* libpthread.so*", frames[caller].module))
		caller++;
	return caller < depth && patterns_match("python3* libpython3*", frames[caller].module);
}

/* For a stripped interpreter. Its other locks are semaphores, so only the GIL has a condvar. */
static void find_gil(struct wait_class *class, const struct wait_scene *scene)
{
	const struct lock_kind *kind = class->kind;
	bool is_pthread = kind == &kind_condvar || kind == &kind_mutex || kind == &kind_futex;

	if (scene->has_call ? is_pthread && !g_strcmp0(scene->variable, "_PyRuntime")
			    : kind == &kind_condvar &&
				      is_called_by_interpreter(scene->frames, scene->depth))
		class->kind = &gil;
}

const struct runtime runtime_cpython = {
	.kinds = (const struct lock_kind *const[]){ &gil, NULL },
	.rules = rules,
	.system.functions = "take_gil drop_gil*",
	.internal.modules = "python python2* python3* libpython*",
	.refine_wait = find_gil,
};
