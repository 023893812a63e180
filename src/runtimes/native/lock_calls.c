/*
 * The functions are listed in tables, and looked up among a module's own symbols. Each gets a point
 * at its entry, and one that takes a lock gets another at each of its returns. A point's cookie
 * tells the BPF program what the function does.
 */
#include "runtimes/native/lock_calls.h"

#include "symbols/functions.h"

struct lock_call {
	const char *function;
	enum lock_points needed_from;
	enum lock_action action;
	enum held_type type;
	bool is_read;
};

#define MUTEX(name, action) "pthread_mutex_" name, POINTS_OF_HOLDS, action, HELD_MUTEX, false
#define READER(name, action) "pthread_rwlock_" name, POINTS_OF_HOLDS, action, HELD_RWLOCK, true
#define WRITER(name, action) "pthread_rwlock_" name, POINTS_OF_HOLDS, action, HELD_RWLOCK, false
#define SPIN(name, action) "pthread_spin_" name, POINTS_OF_HOLDS, action, HELD_SPINLOCK, false
#define AWAIT(name) "pthread_cond_" name, POINTS_OF_HOLDS, LOCK_AWAIT, HELD_MUTEX, false
#define LIFE(name, action) name, POINTS_OF_ORDER, action, HELD_MUTEX, false

/* Where two names are one function, the first counts. */
static const struct lock_call calls[] = {
	{ "pthread_mutex_lock", POINTS_OF_PLAIN_MUTEX, LOCK_TAKE, HELD_MUTEX, false },
	{ "pthread_mutex_unlock", POINTS_OF_PLAIN_MUTEX, LOCK_UNLOCK, HELD_MUTEX, false },
	{ MUTEX("trylock", LOCK_TRY) },
	{ MUTEX("timedlock", LOCK_TRY) },
	{ MUTEX("clocklock", LOCK_TRY) },
	{ AWAIT("wait") },
	{ AWAIT("timedwait") },
	{ AWAIT("clockwait") },
	{ READER("rdlock", LOCK_TAKE) },
	{ READER("tryrdlock", LOCK_TRY) },
	{ READER("timedrdlock", LOCK_TRY) },
	{ READER("clockrdlock", LOCK_TRY) },
	{ WRITER("wrlock", LOCK_TAKE) },
	{ WRITER("trywrlock", LOCK_TRY) },
	{ WRITER("timedwrlock", LOCK_TRY) },
	{ WRITER("clockwrlock", LOCK_TRY) },
	{ WRITER("unlock", LOCK_UNLOCK) },
	{ SPIN("lock", LOCK_TAKE) },
	{ SPIN("trylock", LOCK_TRY) },
	{ SPIN("unlock", LOCK_UNLOCK) },
	{ LIFE("pthread_mutex_init", LOCK_RENEW) },
	{ LIFE("pthread_mutex_destroy", LOCK_RENEW) },
	{ LIFE("pthread_rwlock_init", LOCK_RENEW) },
	{ LIFE("pthread_rwlock_destroy", LOCK_RENEW) },
	{ LIFE("pthread_spin_init", LOCK_RENEW) },
	{ LIFE("munmap", LOCK_FREE_SIZED) },
};

/* musl takes C11's mutexes by code of its own, where glibc calls the functions above. */
static const struct lock_call musl_calls[] = {
	{ "mtx_lock", POINTS_OF_HOLDS, LOCK_TAKE, HELD_MUTEX, false },
	{ "mtx_trylock", POINTS_OF_HOLDS, LOCK_TRY, HELD_MUTEX, false },
	{ LIFE("mtx_init", LOCK_RENEW) },
	{ LIFE("free", LOCK_FREE) },
};

static const struct lock_call glibc_calls[] = {
	{ LIFE("free", LOCK_FREE_CHUNK) },
};

/* An allocator's operator delete does not call its free, as that of the C++ library does. */
static const struct lock_call allocator_calls[] = {
	{ LIFE("free", LOCK_FREE) },
	{ LIFE("_ZdlPv", LOCK_FREE) },
	{ LIFE("_ZdlPvm", LOCK_FREE_SIZED) },
};

struct search {
	struct module *module;
	enum lock_points wanted;
	GArray *points;
	GArray *returns; /* of file offsets */
	GHashTable *functions;
};

static void add_calls(struct search *search, const struct lock_call *list, size_t count)
{
	for (const struct lock_call *call = list; call < list + count; call++) {
		uint64_t address = module_find_own(search->module, call->function);
		bool reads_second = call->action == LOCK_AWAIT || call->action == LOCK_FREE_SIZED;
		struct lock_point point = { 0 };

		if (call->needed_from > search->wanted || !address ||
		    !g_hash_table_add(search->functions, GSIZE_TO_POINTER(address)))
			continue;
		point.file_offset = functions_find_entry(search->module, address, 1 + reads_second);
		point.cookie.action = call->action;
		point.cookie.type = call->type;
		point.cookie.is_read = call->is_read;
		g_array_append_val(search->points, point);
		if (call->action > LOCK_RETURN)
			functions_add_returns(search->module, address, search->returns);
	}
}

static int by_action(const void *left, const void *right)
{
	return ((const struct lock_point *)left)->cookie.action -
	       ((const struct lock_point *)right)->cookie.action;
}

GArray *lock_calls_find(struct module *module, enum lock_points wanted)
{
	g_autoptr(GArray) returns = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(GHashTable) functions = g_hash_table_new(NULL, NULL);
	struct search search = { module, wanted,
				 g_array_new(false, false, sizeof(struct lock_point)), returns,
				 functions };

	add_calls(&search, calls, G_N_ELEMENTS(calls));
	if (module_find_own(module, "gnu_get_libc_version") ||
	    module_find_own(module, "main_arena"))
		add_calls(&search, glibc_calls, G_N_ELEMENTS(glibc_calls));
	else if (search.points->len)
		add_calls(&search, musl_calls, G_N_ELEMENTS(musl_calls));
	if (module_find_own(module, "free"))
		add_calls(&search, allocator_calls, G_N_ELEMENTS(allocator_calls));
	for (guint i = 0; i < returns->len; i++) {
		struct lock_point point = { g_array_index(returns, uint64_t, i), { 0 } };

		point.cookie.action = LOCK_RETURN;
		g_array_append_val(search.points, point);
	}
	g_array_sort(search.points, by_action);
	return search.points;
}
