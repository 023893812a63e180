/* Rust's standard library, whose locks have been bare futexes since 1.62. */
#include "runtimes/runtime.h"

#define RWLOCK_WRITERS_WORD 4

static uint64_t rwlock_object(struct word_use word)
{
	return word.is_writer ? word.address - RWLOCK_WRITERS_WORD : word.address;
}

static const struct lock_kind mutex = { .type = "rust_mutex", .noun = "mutex" };
static const struct lock_kind rwlock = { "rust_rwlock", "rwlock", .object = rwlock_object };
static const struct lock_kind condvar = { "condvar", "condvar", .idle = true, .may_be_lock = true };

static const struct frame_rule rules[] = {
	{ "std::sys*::Mutex::lock_contended", .over = { &kind_futex }, .kind = &mutex },
	{ "std::sys*::RwLock::read_contended", .over = { &kind_futex }, .kind = &rwlock,
	  .access = ACCESS_READ },
	{ "std::sys*::RwLock::write_contended", .over = { &kind_futex }, .kind = &rwlock,
	  .access = ACCESS_WRITE },
	{ "std::sys*::Condvar::wait*", .over = { &kind_futex }, .kind = &condvar },
	{ "std::thread::park* std::thread::*::park* std::sys*::Parker::park*",
	  .over = { &kind_futex }, .kind = &kind_park },
	{ 0 },
};

/* Only v0 symbols have the closure's name. Otherwise no more is known than whose closure it is. */
static char *name_thread_function(const struct frame *frame)
{
	if (!strstr(frame->function, "__rust_begin_short_backtrace"))
		return NULL;

	char *closure = first_template_argument(frame->function, "_backtrace::<");

	if (closure && !g_str_has_prefix(closure, "fn("))
		return closure;
	g_free(closure);
	return g_strconcat(frame->module ?: "_", "::_::{{closure}}", NULL);
}

const struct runtime runtime_rust = {
	.kinds = (const struct lock_kind *const[]){ &mutex, &rwlock, NULL },
	.rules = rules,
	.system.functions = "std::sys*::futex*",
	.internal = { "libstd-*", "std::* core::* alloc::* <std::* <core::* <alloc::*" },
	.name_thread_function = name_thread_function,
	.hidden = { "tokio-runtime-* tokio-rt-*",
		    "tokio's own locks, where a task waits and no thread does. tokio-console shows those." },
};
