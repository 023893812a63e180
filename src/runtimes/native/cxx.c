/* The C++ standard libraries. Their mutexes are libc's; atomics and futures wait on a futex. */
#include "runtimes/runtime.h"

static const struct frame_rule rules[] = {
	{ "std::*futex_wait_until* std::__detail::__platform_wait*", .over = { &kind_futex },
	  .kind = &kind_park },
	{ 0 },
};

const struct runtime runtime_cxx = {
	.rules = rules,
	.system = { "libstdc++* libc++*", "gthread_*" },
	.internal.functions = "std::*",
};
