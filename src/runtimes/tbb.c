/* oneTBB. Each waiter sleeps on a word of its own, which it uses as glibc does a mutex's. */
#include "runtimes/runtime.h"

#define LIBRARY "libtbb.so* libtbb_debug.so* libtbb-*"
/* What is in the library, as opposed to its headers. */
#define LIBRARY_FUNCTIONS "tbb::detail::r1::*"

static const struct lock_kind mutex = { "tbb_mutex", "mutex", .identity = IDENTITY_PLACE };

static const struct frame_rule rules[] = {
	/* tbb::mutex and tbb::rw_mutex. */
	{ "tbb::detail::r1::wait_on_address", .over = { &kind_futex, &kind_park }, .kind = &mutex,
	  .reach = REACH_NEXT },
	/* Its other sleeps are for tasks, or for a bounded queue. */
	{ .modules = LIBRARY, .over = { &kind_futex }, .kind = &kind_park, .reach = REACH_NEXT },
	{ LIBRARY_FUNCTIONS, .over = { &kind_futex }, .kind = &kind_park, .reach = REACH_NEXT },
	{ 0 },
};

const struct runtime runtime_tbb = {
	.kinds = (const struct lock_kind *const[]){ &mutex, NULL },
	.rules = rules,
	.internal = { LIBRARY, "tbb::*" },
};
