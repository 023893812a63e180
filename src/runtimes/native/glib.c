/* GLib, whose condition variables are bare futexes. */
#include "runtimes/runtime.h"

static const struct frame_rule rules[] = {
	{ "g_cond_wait g_cond_wait_until", .over = { &kind_futex }, .kind = &kind_park },
	{ 0 },
};

const struct runtime runtime_glib = { .rules = rules };
