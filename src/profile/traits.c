/* The table of traits, by the names of types as src/runtimes gives them to locks. */
#include "profile/traits.h"

/* The journal's commit thread is followed only in a trace of the whole system. */
#define JOURNAL_DIAGNOSIS                                                                          \
	"Journal commits: the wait is for the file system to write its journal to disk."

#define POOL_STEP "give what is borrowed back sooner, look for a leak, or make the pool larger"

static const struct {
	const char *type;
	struct lock_traits traits;
} types[] = {
	{ "journal", { .is_io = true, .default_diagnosis = JOURNAL_DIAGNOSIS } },
	{ "pool", { .is_polled = true, .has_slots = true, .step = POOL_STEP } },
	{ "executor",
	  { .has_slots = true, .step = "give it more threads, or make its jobs shorter" } },
	{ "carriers",
	  { .has_slots = true,
	    .lacks_gain = true,
	    .step = "do not block under synchronized: use a ReentrantLock there, or JDK 24 or later" } },
	{ "custom_lock", { .is_polled = true, .is_home_made = true, .noun = "lock" } },
	{ "polled_lock", { .is_polled = true, .noun = "lock" } },
	{ "user_spin", { .noun = "spinlock" } },
	{ "innodb_row", { .is_many = true } },
	{ "mysql_mdl", { .is_many = true } },
	{ "mysql_table", { .is_many = true } },
	{ "postgres_lock", { .is_many = true } },
	{ "channel", { .is_channel = true } },
	/* What holds jobs up, and is no lock. */
	{ "reply", { .step = "look at that peer, and give the call a timeout" } },
	{ "queue",
	  { .noun = "full queue",
	    .step = "make whoever takes from it faster, or add more of them",
	    .hung_step =
		    "see why nobody takes from it: whoever should may be gone, or be stuck too" } },
	{ "pipe",
	  { .noun = "full pipe or socket", .step = "find out why the other end does not read" } },
	{ "future",
	  { .step = "see what the threads that should finish it are doing, and that it is not queued behind its own waiters" } },
	{ "init",
	  { .noun = "class initialisation", .step = "see what the thread in <clinit> waits for" } },
	{ "pause",
	  { .is_pause = true,
	    .noun = "garbage collection",
	    .step = "give it more heap, or allocate less" } },
	{ "loop",
	  { .is_loop = true,
	    .noun = "blocking call",
	    .step = "move that work off the event loop" } },
	{ "backlog",
	  { .is_backlog = true,
	    .noun = "listen backlog",
	    .step = "see what the threads that should take them are doing, or add more" } },
	{ "client",
	  { .noun = "silent client",
	    .step = "give reads a timeout, or put a proxy in front that buffers" } },
	{ "child", { .noun = "child process", .step = "trace the child too, with --children" } },
	{ "input", { .step = "find out why the other end does not write" } },
	{ "sleep", { .step = "take the sleep out of the job, or run more jobs at once" } },
	{ "wait", { .step = "see which thread should end that wait, and what it is doing" } },
	{ "go_mutex", { .parks_goroutines = true } },
	{ "go_rwmutex", { .parks_goroutines = true } },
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

const char *thread_task_noun(const struct thread *thread)
{
	static const char *const nouns[][2] = {
		{ TASKS_GOROUTINE, "goroutine" },    { TASKS_COROUTINE, "task" },
		{ TASKS_VIRTUAL, "virtual thread" }, { TASKS_REQUEST, "request" },
		{ TASKS_CALLBACK, "callback" },
	};

	for (size_t i = 0; !thread->tid && i < G_N_ELEMENTS(nouns); i++)
		if (!g_strcmp0(thread->comm, nouns[i][0]))
			return nouns[i][1];
	return NULL;
}

const char *lock_task_noun(const struct lock *lock)
{
	if (lock_traits(&lock->info)->parks_goroutines)
		return "goroutine";
	return lock->waits && lock->waits->len
		       ? thread_task_noun(((const struct wait_row *)lock->waits->pdata[0])->thread)
		       : NULL;
}
