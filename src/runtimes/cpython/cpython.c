/*
 * CPython's locks. The GIL is a mutex and two condition variables in _PyRuntime. Every other wait
 * is on a semaphore, and only the Python frames above it tell a lock from a queue or a join.
 */
#include <pthread.h>

#include "base/patterns.h"
#include "runtimes/cpython/asyncio.h"
#include "runtimes/cpython/cpython_files.h"
#include "runtimes/cpython/cpython_vm.h"
#include "target/peek.h"

#define INTERPRETER "python python2* python3* libpython*"

/* The start of struct _gil_runtime_state, which its condition variable follows. */
struct gil_head {
	uint64_t interval_us;
	uint64_t last_holder;
	int32_t is_locked;
	uint64_t switch_count;
};

#define LONGEST_INTERVAL_US 10000000

/* Which of the condition variable's words is waited on depends on the C library. */
static struct owner find_gil_owner(G_GNUC_UNUSED const struct announced_lock *lock,
				   const struct thread_snapshot *waiter)
{
	uint64_t word = waiter->address & -sizeof(uint64_t);
	struct gil_head head;

	for (uint64_t offset = 0; offset < sizeof(pthread_cond_t); offset += sizeof(uint64_t))
		if (peek_memory(waiter->tid, word - offset - sizeof(head), &head, sizeof(head)) &&
		    head.interval_us - 1 < LONGEST_INTERVAL_US && head.is_locked == 1 &&
		    head.last_holder > UINT16_MAX)
			return (struct owner){ .vm_state = head.last_holder };
	return (struct owner){ 0 };
}

static const struct lock_kind gil = { "python_gil",
				      "GIL",
				      .identity = IDENTITY_PROCESS,
				      .has_word_pair = true,
				      .outlasts_timeouts = true,
				      .find_owner = find_gil_owner };
/*
 * Without the GIL a waiter yields before it parks, and its place leads from the one to the other.
 */
static const struct lock_kind lock = { "python_lock", "lock", .yields_first = true };
static const struct lock_kind logging_lock = { "python_lock", "logging lock",
					       .yields_first = true };
static const struct lock_kind spinning = { "python_lock", "lock", .identity = IDENTITY_PLACE,
					   .is_sleep = true };
/* Each thread that gets an item from a SimpleQueue wakes the next, just as if it were a lock. */
static const struct lock_kind work_queue = { "posix_sem", "queue", .idle = true };
/* These make a new lock for each wait. */
static const struct lock_kind condition = { "condvar", "wait", .idle = true,
					    .identity = IDENTITY_PLACE };
static const struct lock_kind semaphore = { "condvar", "semaphore", .idle = true,
					    .may_be_lock = true, .identity = IDENTITY_PLACE };
static const struct lock_kind join = { "join", "join", .idle = true, .identity = IDENTITY_PLACE };

static const struct frame_rule rules[] = {
	{ "take_gil drop_gil", .over = { &kind_condvar, &kind_mutex }, .kind = &gil },
	{ "queue_SimpleQueue_get*", .over = { &kind_semaphore }, .kind = &work_queue,
	  .reach = REACH_NEXT },
	{ .modules = "_queue.cpython-*",
	  .over = { &kind_semaphore },
	  .kind = &work_queue,
	  .reach = REACH_NEXT },
	{ "PyMutex_Lock*", .over = { &kind_yield }, .kind = &spinning },
	{ 0 },
};

/* What a wait is, by its innermost Python frames. Before 3.11, a name has no class in it. */
static const struct {
	const char *files;
	const char *functions;
	const char *callers; /* or NULL for any */
	const struct lock_kind *kind;
} waits[] = {
	{ "*/threading.py", "wait Condition.wait", "acquire Semaphore.acquire", &semaphore },
	{ "*/threading.py", "wait Condition.wait", NULL, &condition },
	{ "*/threading.py", "join *.join *_wait_for_tstate_lock _shutdown", NULL, &join },
	{ "*/concurrent/futures/thread.py", "_worker", NULL, &work_queue },
	{ "*/gevent/_threading.py", "*", NULL, &condition },
	{ "*/logging/__init__.py", "*", NULL, &logging_lock },
};

static size_t next_python_frame(const struct frame *frames, size_t depth, size_t from)
{
	while (from < depth && frames[from].kind != FRAME_PYTHON)
		from++;
	return from;
}

static const char *first_outside_libc(const struct frame *frames, size_t depth)
{
	for (size_t i = 0; i < depth; i++)
		if (!patterns_match(LIBC_MODULES, frames[i].module))
			return frames[i].module;
	return NULL;
}

/* An extension's own semaphore, such as multiprocessing's, is left to be judged by behaviour. */
static void classify(struct wait_class *class, const struct frame *frames, size_t depth)
{
	size_t own = next_python_frame(frames, depth, 0);
	size_t caller = next_python_frame(frames, depth, own + 1);

	if (class->kind != &kind_semaphore || own == depth || !frames[own].file ||
	    !patterns_match(INTERPRETER, first_outside_libc(frames, own)))
		return;
	class->kind = &lock;
	for (size_t i = 0; i < G_N_ELEMENTS(waits); i++) {
		if (cpython_file_matches(waits[i].files, frames[own].file) &&
		    patterns_match(waits[i].functions, frames[own].function) &&
		    (!waits[i].callers ||
		     (caller < depth &&
		      patterns_match(waits[i].callers, frames[caller].function)))) {
			class->kind = waits[i].kind;
			return;
		}
	}
}

/* For a stripped interpreter. Its other locks are semaphores, so only the GIL has a condvar. */
static void find_gil(struct wait_class *class, const struct wait_scene *scene)
{
	const struct lock_kind *kind = class->kind;
	bool is_pthread = kind == &kind_condvar || kind == &kind_mutex || kind == &kind_futex;

	if (scene->has_call ? is_pthread && !g_strcmp0(scene->variable, "_PyRuntime")
			    : kind == &kind_condvar &&
				      patterns_match(INTERPRETER, first_outside_libc(scene->frames,
										     scene->depth)))
		class->kind = &gil;
}

const struct runtime runtime_cpython = {
	.kinds = (const struct lock_kind *const[]){ &gil, &lock, NULL },
	.rules = rules,
	.system.functions = "take_gil drop_gil*",
	.internal.modules = INTERPRETER,
	.well_exported = "*.cpython-3*.so",
	.vm_reader = &cpython_reader,
	.task_reader = &asyncio_reader,
	.refine_stack = classify,
	.refine_wait = find_gil,
};
