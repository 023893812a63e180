/* The table of traits, by the names of types as src/runtimes gives them to locks. */
#include "profile/traits.h"

/* The journal's commit thread is followed only in a trace of the whole system. */
#define JOURNAL_DIAGNOSIS                                                                          \
	"Journal commits: the wait is for the file system to write its journal to disk."

static const struct {
	const char *type;
	struct lock_traits traits;
} types[] = {
	{ "journal", { .is_io = true, .default_diagnosis = JOURNAL_DIAGNOSIS } },
	{ "pool", { .is_polled = true, .has_slots = true } },
	{ "executor", { .has_slots = true } },
	{ "polled_lock", { .is_polled = true } },
	{ "go_mutex", { .parks_tasks = true } },
	{ "go_rwmutex", { .parks_tasks = true } },
	/* The locks of the JVM, jemalloc and tcmalloc spin first too, but are not treated so. */
	{ "absl_mutex", { .spins_first = true } },
	{ "futex", { .spins_first = true } },
	{ "go_runtime", { .spins_first = true } },
	{ "innodb_latch", { .spins_first = true } },
	{ "nginx_shmtx", { .spins_first = true } },
	{ "omp_lock", { .spins_first = true } },
	{ "parking_lot", { .spins_first = true } },
	{ "rust_mutex", { .spins_first = true } },
	{ "rust_rwlock", { .spins_first = true } },
	{ "tbb_mutex", { .spins_first = true } },
};

const struct lock_traits *lock_traits(const struct lock_info *info)
{
	static const struct lock_traits none;

	for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
		if (!g_strcmp0(types[i].type, info->type))
			return &types[i].traits;
	return &none;
}

const char *lock_waiter_noun(const struct lock_info *info)
{
	return lock_traits(info)->parks_tasks ? "goroutine" : "thread";
}
