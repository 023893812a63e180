/* oneTBB. Each waiter sleeps on a word of its own, which it uses as glibc does a mutex's. */
#include "runtimes/runtime.h"

#define LIBRARY "libtbb.so* libtbb_debug.so* libtbb-*.so*"
/* What is in the library, as opposed to its headers. */
#define LIBRARY_FUNCTIONS "tbb::detail::r1::*"

static const struct lock_kind mutex = { "tbb_mutex", "mutex", .identity = IDENTITY_PLACE,
					.yields_first = true };

static const struct frame_rule rules[] = {
	/* tbb::mutex and tbb::rw_mutex. */
	{ "tbb::detail::r1::wait_on_address", .over = { &kind_futex, &kind_park }, .kind = &mutex,
	  .reach = REACH_NEXT },
	/* Its other sleeps are for tasks, or for a bounded queue. */
	{ .modules = LIBRARY, .over = { &kind_futex }, .kind = &kind_park, .reach = REACH_NEXT },
	{ LIBRARY_FUNCTIONS, .over = { &kind_futex }, .kind = &kind_park, .reach = REACH_NEXT },
	{ "tbb::detail::r1::acquire tbb::*queuing_mutex::scoped_lock::acquire",
	  .over = { &kind_yield, &kind_sleep }, .kind = &kind_yield_spin, .reach = REACH_NEXT },
	/* Workers yield while they look for tasks to steal. */
	{ .modules = LIBRARY, .over = { &kind_yield }, .kind = &kind_sleep, .reach = REACH_NEXT },
	{ LIBRARY_FUNCTIONS, .over = { &kind_yield }, .kind = &kind_sleep, .reach = REACH_NEXT },
	{ 0 },
};

const struct runtime runtime_tbb = {
	.kinds = (const struct lock_kind *const[]){ &mutex, NULL },
	.rules = rules,
	/* Not its algorithms: a task's body is often inlined into one of their functions. */
	.internal = { LIBRARY, LIBRARY_FUNCTIONS
		      " tbb::detail::d0::* tbb::*mutex::* tbb::*scoped_lock::* tbb::*waitable_atomic::* "
		      "tbb::*wait_on_address tbb::*concurrent_*" },
};
