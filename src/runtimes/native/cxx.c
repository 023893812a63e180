/* The C++ standard libraries. Their mutexes are libc's; atomics and futures wait on a futex. */
#include "runtimes/runtime.h"

static const struct frame_rule rules[] = {
	{ "std::*futex_wait_until* std::__detail::__platform_wait*", .over = { &kind_futex },
	  .kind = &kind_park },
	{ 0 },
};

/* A lambda is known by its type. A pointer to a function is never inlined. */
static char *name_thread_function(const struct frame *frame)
{
	g_autofree char *callable =
		g_str_has_prefix(frame->function, "std::thread::_State_impl<")
			? first_template_argument(frame->function, "std::tuple<")
			: NULL;

	return callable && strstr(callable, "{lambda(") ? g_steal_pointer(&callable) : NULL;
}

const struct runtime runtime_cxx = {
	.rules = rules,
	.system = { "libstdc++* libc++*", "gthread_*" },
	.internal.functions = "std::*",
	.name_thread_function = name_thread_function,
};
