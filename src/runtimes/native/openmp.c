/* The OpenMP runtimes: GCC's libgomp, and LLVM's libomp, which is also Intel's. */
#include "runtimes/runtime.h"

#define GNU_LIBRARY "libgomp.so* libgomp-*.so*"
#define LLVM_LIBRARY "libomp.so* libomp-*.so* libiomp5*"
#define LOCKING                                                                                    \
	"GOMP_critical*_start GOMP_atomic_start omp_set_lock* omp_set_nest_lock* "                 \
	"kmpc_critical* kmpc_set_lock kmpc_set_nest_lock kmp_acquire_*_lock* gomp_mutex_lock_slow"

/* "Locked, with waiters". None of libgomp's barriers and semaphores ever has this value. */
#define GNU_MUTEX_CONTENDED UINT32_MAX
/* The compilers name a variable after each named critical section. */
#define CRITICAL_PREFIX ".gomp_critical_user_"

static const struct lock_kind lock = { .type = "omp_lock", .noun = "lock" };
/* libomp's locks never sleep. */
static const struct lock_kind yielding_lock = { "omp_lock", "lock", .identity = IDENTITY_PLACE,
						.is_sleep = true };
/* Idle workers wait at a barrier too. */
static const struct lock_kind gnu_barrier = { "barrier", "barrier", .idle = true };

static const struct frame_rule rules[] = {
	{ LOCKING, .over = { &kind_futex, &gnu_barrier }, .kind = &lock },
	{ .modules = GNU_LIBRARY,
	  .over = { &kind_futex },
	  .kind = &gnu_barrier,
	  .reach = REACH_NEXT },
	{ "gomp_*", .over = { &kind_futex }, .kind = &gnu_barrier, .reach = REACH_NEXT },
	{ .modules = LLVM_LIBRARY,
	  .over = { &kind_condvar },
	  .kind = &kind_park,
	  .reach = REACH_NEXT },
	{ "kmp_*", .over = { &kind_condvar }, .kind = &kind_park, .reach = REACH_NEXT },
	{ LOCKING, .over = { &kind_yield, &kind_sleep }, .kind = &yielding_lock,
	  .reach = REACH_NEXT },
	{ .modules = LLVM_LIBRARY,
	  .over = { &kind_yield },
	  .kind = &kind_sleep,
	  .reach = REACH_NEXT },
	{ "kmp_*", .over = { &kind_yield }, .kind = &kind_sleep, .reach = REACH_NEXT },
	{ 0 },
};

/* Tail calls can leave no named frame between the program and a stripped libgomp's mutex. */
static void find_unnamed_lock(struct wait_class *class, const struct wait_scene *scene)
{
	if (class->kind == &gnu_barrier && scene->lock.value == GNU_MUTEX_CONTENDED)
		class->kind = &lock;
}

static const char *critical_name(const char *variable)
{
	g_autofree char *name = NULL;

	if (!g_str_has_prefix(variable, CRITICAL_PREFIX))
		return NULL;
	variable += strlen(CRITICAL_PREFIX);
	name = g_strdup_printf("critical(%.*s)", (int)strcspn(variable, "."), variable);
	return g_intern_string(name);
}

const struct runtime runtime_openmp = {
	.kinds = (const struct lock_kind *const[]){ &lock, NULL },
	.rules = rules,
	.internal = { GNU_LIBRARY " " LLVM_LIBRARY,
		      "GOMP_* gomp_* kmp_* kmpc_* omp_set_*lock* omp_unset_*lock*" },
	.refine_wait = find_unnamed_lock,
	.lock_name = critical_name,
};
