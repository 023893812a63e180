/* SQLite never queues for a database. Its busy handler sleeps, and the lock is tried again. */
#include "base/patterns.h"
#include "runtimes/native/file_locks.h"

#define LIBRARY "libsqlite3*"
#define LOG_INDEX_SUFFIX "-shm"

static char *name_database(const struct announced_lock *lock)
{
	char *path = g_strdup(lock->file_name);

	if (path && g_str_has_suffix(path, LOG_INDEX_SUFFIX))
		path[strlen(path) - strlen(LOG_INDEX_SUFFIX)] = '\0';
	return path;
}

static const struct lock_kind database = { "sqlite_busy",
					   "SQLite database",
					   .identity = IDENTITY_ANNOUNCED,
					   .is_sleep = true,
					   .hint = HINT_SQLITE,
					   .place_flags = PLACE_BUSY_HANDLER,
					   .name = name_database,
					   .find_owner = file_locks_find_owner };

/* A shared library's static functions have no names, but it has hardly another reason to sleep. */
static bool is_library_asleep(const struct frame *frames, size_t depth)
{
	size_t i = 0;

	while (i < depth && patterns_match(LIBC_MODULES, frames[i].module))
		i++;
	if (i == depth || !patterns_match(LIBRARY, frames[i].module))
		return false;
	for (; i < depth && patterns_match(LIBRARY, frames[i].module); i++)
		if (frame_is_function(&frames[i], "sqlite3_sleep"))
			return false;
	return true;
}

static void find_busy_handler(struct wait_class *class, const struct frame *frames, size_t depth)
{
	bool is_busy = class->kind == &kind_sleep && is_library_asleep(frames, depth);

	for (size_t i = 0; class->kind == &kind_sleep && !is_busy && i < depth; i++)
		is_busy = frame_is_function(&frames[i], "sqliteDefaultBusyCallback walBusyLock "
							"sqlite3InvokeBusyHandler");
	if (is_busy)
		class->kind = &database;
}

const struct runtime runtime_sqlite = {
	.kinds = (const struct lock_kind *const[]){ &database, NULL },
	.internal.modules = LIBRARY,
	.internal.functions = "sqlite3_* sqlite3Os* sqlite3Btree* sqlite3Pager* sqlite3Vdbe* "
			      "sqlite3InvokeBusyHandler sqliteDefaultBusyCallback unixSleep",
	.refine_stack = find_busy_handler,
};
