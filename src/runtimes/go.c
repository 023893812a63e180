/* Go's runtime. A sync.Mutex parks a goroutine, not a thread, and so is not seen here. */
#include "runtimes/runtime.h"

static const struct lock_kind runtime_lock = { .type = "go_runtime", .noun = "runtime lock" };
/* From Go 1.24, each of its waiters sleeps on a semaphore of its own. */
static const struct lock_kind queued_lock = { "go_runtime", "runtime lock",
					      .identity = IDENTITY_PLACE };

static const struct frame_rule rules[] = {
	{ "runtime.lock2", .over = { &kind_futex }, .kind = &runtime_lock },
	{ "runtime.lock2", .over = { &kind_park }, .kind = &queued_lock },
	{ "runtime.notesleep runtime.notetsleep* runtime.semasleep", .over = { &kind_futex },
	  .kind = &kind_park },
	{ 0 },
};

const struct runtime runtime_go = {
	.kinds = (const struct lock_kind *const[]){ &runtime_lock, NULL },
	.rules = rules,
	.system.functions =
		"runtime.futex* runtime.lock* runtime.unlock* runtime.note* runtime.semasleep runtime.semawakeup",
	.internal.functions = "runtime.*",
};
