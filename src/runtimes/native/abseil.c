/* Abseil. Each thread sleeps on a semaphore of its own, whatever it waits for. */
#include "runtimes/runtime.h"

/* That semaphore is a futex, unless the library was built to use libc's. */
#define OWN_SEMAPHORE &kind_futex, &kind_condvar, &kind_semaphore

static const struct lock_kind mutex = { "absl_mutex", "mutex", .identity = IDENTITY_PLACE,
					.yields_first = true };
static const struct lock_kind spinlock = { .type = "absl_mutex", .noun = "spinlock" };

/* Each release has its own inline namespace, between absl:: and the class. */
static const struct frame_rule rules[] = {
	{ "absl::*Mutex::Block absl::*Mutex::LockSlow*", .over = { OWN_SEMAPHORE },
	  .kind = &mutex },
	{ "absl::*CondVar::Wait*", .over = { OWN_SEMAPHORE }, .kind = &kind_queued_condvar },
	/* These wait for a condition, in the mutex's own queue. */
	{ "absl::*Mutex::Await* absl::*Mutex::*LockWhen*", .over = { &mutex },
	  .kind = &kind_queued_condvar, .reach = REACH_NEXT },
	{ "absl::*Notification::Wait* absl::*BlockingCounter::Wait absl::*Barrier::Block",
	  .over = { &mutex, &kind_queued_condvar }, .kind = &kind_park, .reach = REACH_NEXT },
	{ "absl::*SpinLock::SlowLock", .over = { &kind_futex }, .kind = &spinlock },
	{ 0 },
};

const struct runtime runtime_abseil = {
	.kinds = (const struct lock_kind *const[]){ &mutex, NULL },
	.rules = rules,
	.system.functions = "AbslInternal* absl::*synchronization_internal::*",
	.internal = { "libabsl_*", "absl::*" },
};
