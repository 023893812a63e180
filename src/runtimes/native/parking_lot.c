/* Rust's parking_lot. A lock is a few bits, and each thread sleeps on a word of its own. */
#include "runtimes/runtime.h"

#define MUTEX "parking_lot::raw_mutex::RawMutex::"
#define RWLOCK "parking_lot::raw_rwlock::RawRwLock::"

static const struct lock_kind mutex = { "parking_lot", "mutex", .identity = IDENTITY_PLACE,
					.yields_first = true };
static const struct lock_kind rwlock = { "parking_lot", "rwlock", .identity = IDENTITY_PLACE,
					 .yields_first = true };
static const struct lock_kind once = { "parking_lot", "once", .identity = IDENTITY_PLACE,
				       .yields_first = true };

static const struct frame_rule rules[] = {
	{ MUTEX "lock_slow", .over = { &kind_futex }, .kind = &mutex },
	{ RWLOCK "lock_shared_slow " RWLOCK "lock_upgradable_slow", .over = { &kind_futex },
	  .kind = &rwlock, .access = ACCESS_READ },
	{ RWLOCK "lock_exclusive_slow " RWLOCK "upgrade_slow " RWLOCK "wait_for_readers",
	  .over = { &kind_futex }, .kind = &rwlock, .access = ACCESS_WRITE },
	{ "parking_lot::once::Once::call_once_slow", .over = { &kind_futex }, .kind = &once },
	{ "parking_lot::condvar::Condvar::wait*", .over = { &kind_futex },
	  .kind = &kind_queued_condvar },
	{ 0 },
};

const struct runtime runtime_parking_lot = {
	.kinds = (const struct lock_kind *const[]){ &mutex, NULL },
	.rules = rules,
	.internal.functions = "parking_lot::* parking_lot_core::* lock_api::*",
};
