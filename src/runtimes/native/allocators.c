/* jemalloc, whose locks are libc's mutexes, and tcmalloc, whose are futexes of its own. */
#include "runtimes/runtime.h"

#define JEMALLOC "libjemalloc*"
/* Rust's crates put rjem_ before its names. */
#define JEMALLOC_FUNCTIONS "je_* rjem_* malloc_mutex_lock_slow"
#define TCMALLOC "libtcmalloc*"
#define TCMALLOC_FUNCTIONS "tcmalloc::* base::internal::SpinLockDelay base::internal::SpinLockWake"
#define ENTRIES                                                                                    \
	"malloc free cfree calloc realloc memalign aligned_alloc posix_memalign *allocx "          \
	"operator?new* operator?delete* tc_*alloc* tc_*free* tc_new* tc_delete* tc_*memalign"

static struct owner jemalloc_owner(const void *object)
{
	return kind_mutex.owner(object);
}

static const struct lock_kind jemalloc = { "malloc", "jemalloc lock", .owner = jemalloc_owner };
static const struct lock_kind tcmalloc = { .type = "malloc", .noun = "tcmalloc lock" };

/*
 * Linked statically, their inner functions have names that any program might use. So all that lies
 * under one of their own names is taken to be theirs.
 */
static const struct frame_rule rules[] = {
	{ .modules = JEMALLOC, .over = { &kind_mutex }, .kind = &jemalloc, .reach = REACH_NEXT },
	{ JEMALLOC_FUNCTIONS, .over = { &kind_futex, &kind_mutex, &jemalloc }, .kind = &jemalloc,
	  .reach = REACH_ANY },
	{ ENTRIES, .over = { &jemalloc }, .kind = &jemalloc, .reach = REACH_ANY },
	{ .modules = TCMALLOC, .over = { &kind_futex }, .kind = &tcmalloc, .reach = REACH_NEXT },
	{ TCMALLOC_FUNCTIONS, .over = { &kind_futex, &tcmalloc }, .kind = &tcmalloc,
	  .reach = REACH_ANY },
	{ ENTRIES, .over = { &tcmalloc }, .kind = &tcmalloc, .reach = REACH_ANY },
	{ 0 },
};

const struct runtime runtime_allocators = {
	.rules = rules,
	.system.modules = JEMALLOC " " TCMALLOC,
};
