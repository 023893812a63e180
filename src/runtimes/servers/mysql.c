/*
 * MariaDB and MySQL. A connection that waits for a row, for metadata or for a table sleeps on a
 * condition variable of its own, and the holder signals it on release. Which row or table it is
 * lies in structures that differ in each build, so each of those kinds is one lock.
 */
#include "runtimes/runtime.h"

#define SERVERS "mariadbd* mysqld*"
#define QUEUE .identity = IDENTITY_PROCESS, .has_own_words = true

/* A read-write latch is two words: one for its writers, and one where a writer awaits readers. */
static uint64_t latch_object(struct word_use word)
{
	return word.address / sizeof(uint64_t) * sizeof(uint64_t);
}

static const struct lock_kind rows = { "innodb_row",
				       "row locks",
				       QUEUE,
				       .serves_in_order = true,
				       .has_word_pair = true,
				       .holder_query = "select * from sys.innodb_lock_waits" };
static const struct lock_kind metadata = { "mysql_mdl", "metadata locks", QUEUE,
					   .has_word_pair = true,
					   .holder_query =
						   "select * from sys.schema_table_lock_waits" };
static const struct lock_kind tables = { "mysql_table", "table locks", QUEUE, .has_word_pair = true,
					 .holder_query = "show full processlist" };
/* One committer writes or syncs the log for all, and the others queue behind it. */
static const struct lock_kind redo_log = { "innodb_latch", "redo log", QUEUE };
static const struct lock_kind latch = { "innodb_latch", "latch", .has_word_pair = true,
					.object = latch_object };

/* Debian's MariaDB has names only for what plugins may call, which leaves out InnoDB. */
static const struct fingerprint fingerprints[] = {
	{ "[InnoDB lock wait]", .calls = { "thd_wait_begin", "thd_storage_lock_wait" } },
	{ "[InnoDB log wait]", .calls = { "thd_wait_begin", "syscall" }, .inside = "syscall" },
	{ "[InnoDB latch]", .calls = { "syscall" }, .never = "*", .inside = "syscall" },
	{ 0 },
};

static const struct frame_rule rules[] = {
	{ "lock_wait lock_wait_suspend_thread [InnoDB?lock?wait]", SERVERS,
	  .over = { &kind_condvar }, .kind = &rows, .reach = REACH_FAR },
	{ "MDL_wait::timed_wait", SERVERS, .over = { &kind_condvar }, .kind = &metadata,
	  .reach = REACH_FAR },
	{ "wait_for_lock thr_lock thr_multi_lock thr_upgrade_write_delay_lock "
	  "thr_reschedule_write_lock",
	  SERVERS, .over = { &kind_condvar, &tables }, .kind = &tables, .reach = REACH_FAR },
	{ "group_commit_lock::acquire [InnoDB?log?wait]", SERVERS, .over = { &kind_futex },
	  .kind = &redo_log },
	{ "srw_mutex_impl::* ssux_lock_impl::* [InnoDB?latch]", SERVERS, .over = { &kind_futex },
	  .kind = &latch },
	/* MySQL, and MariaDB before 10.6 */
	{ "sync_array_wait_event", SERVERS, .over = { &kind_condvar }, .kind = &latch,
	  .reach = REACH_FAR },
	{ 0 },
};

static void refine_wait(struct wait_class *class, const struct wait_scene *scene)
{
	const struct lock_kind *kind = class->kind;

	if ((kind == &rows || kind == &metadata || kind == &tables) && libc_retakes_mutex(scene))
		*class = (struct wait_class){ .kind = &kind_mutex, .retaken = true };
}

const struct runtime runtime_mysql = {
	.kinds = (const struct lock_kind *const[]){ &rows, &metadata, &tables, &latch, NULL },
	.rules = rules,
	.system.functions =
		"inline_mysql_* psi_??lock_* psi_cond_* psi_mutex_* native_cond_* native_mutex_* "
		"my_cond_* os_event::* os_event_wait* os_event_set srw_lock_impl::* "
		"srw_mutex_impl::* ssux_lock_impl::* ssux_lock::* sux_lock::* "
		"rw_pr_??lock rw_pr_unlock",
	.fingerprints = fingerprints,
	.stripped_modules = SERVERS,
	.refine_wait = refine_wait,
};
