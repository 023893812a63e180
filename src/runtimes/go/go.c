/* Go: the locks of its runtime, where threads sleep, and those of package sync, which are probed.
 */
#include "runtimes/runtime.h"

static const struct lock_kind runtime_lock = { .type = "go_runtime", .noun = "runtime lock" };
/* From Go 1.24, each of its waiters sleeps on a semaphore of its own. */
static const struct lock_kind queued_lock = { "go_runtime", "runtime lock",
					      .identity = IDENTITY_PLACE };

static const struct lock_kind mutex = { .type = "go_mutex", .noun = "mutex" };
static const struct lock_kind rwmutex = { .type = "go_rwmutex", .noun = "rwmutex" };

static const struct frame_rule rules[] = {
	/* Its writers queue on a Mutex, which lies at its start. */
	{ "sync.(?RWMutex).Lock", .over = { &kind_futex }, .kind = &rwmutex,
	  .access = ACCESS_WRITE },
	{ "runtime.lock2", .over = { &kind_futex }, .kind = &runtime_lock },
	{ "runtime.lock2", .over = { &kind_park }, .kind = &queued_lock },
	{ "runtime.notesleep runtime.notetsleep* runtime.semasleep", .over = { &kind_futex },
	  .kind = &kind_park },
	{ 0 },
};

static void find_goroutines_lock(struct wait_class *class, const struct wait_scene *scene)
{
	if (wait_kind(scene->flags) != WAIT_KIND_GOROUTINE)
		return;
	if (scene->flags & (WAIT_READ | WAIT_WRITE))
		*class = (struct wait_class){ .kind = &rwmutex,
					      .access = scene->flags & WAIT_READ ? ACCESS_READ
										 : ACCESS_WRITE };
	else if (class->kind != &rwmutex)
		class->kind = &mutex;
}

const struct runtime runtime_go = {
	.kinds = (const struct lock_kind *const[]){ &runtime_lock, &mutex, &rwmutex, NULL },
	.rules = rules,
	.system.functions =
		"runtime.futex* runtime.lock* runtime.unlock* runtime.note* runtime.semasleep runtime.semawakeup",
	.internal.functions = "runtime.* sync.* internal/sync.*",
	.refine_wait = find_goroutines_lock,
};
