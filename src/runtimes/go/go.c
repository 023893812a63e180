/*
 * Go has two kinds of lock. Threads sleep on those of its runtime, which frames show as usual. Only
 * goroutines wait for those of package sync, whose kind comes from the probes of go_sync.h.
 */

#include "runtimes/go/go_sync.h"
#include "runtimes/go/go_tasks.h"
#include "runtimes/go/go_waits.h"
#include "runtimes/runtime.h"
#include "symbols/go_code.h"

static const struct lock_kind runtime_lock = { .type = "go_runtime", .noun = "runtime lock" };
/* From Go 1.24, each of its waiters sleeps on a semaphore of its own. */
static const struct lock_kind queued_lock = { "go_runtime", "runtime lock",
					      .identity = IDENTITY_PLACE };

const struct lock_kind go_kind_mutex = { "go_mutex", "mutex", .keeps_task_out = go_sync_keeps_out };
const struct lock_kind go_kind_rwmutex = { "go_rwmutex", "rwmutex",
					   .keeps_task_out = go_sync_keeps_out };

static const struct frame_rule rules[] = {
	/* Its writers queue on a Mutex, which lies at its start. */
	{ "sync.(?RWMutex).Lock", .over = { &kind_futex }, .kind = &go_kind_rwmutex,
	  .access = ACCESS_WRITE },
	{ "runtime.lock2", .over = { &kind_futex }, .kind = &runtime_lock },
	{ "runtime.lock2", .over = { &kind_park }, .kind = &queued_lock },
	{ "runtime.notesleep runtime.notetsleep* runtime.semasleep", .over = { &kind_futex },
	  .kind = &kind_park },
	{ 0 },
};

static void find_goroutines_lock(struct wait_class *class, const struct wait_scene *scene)
{
	if (wait_kind(scene->flags) != WAIT_KIND_GOROUTINE)
		return;
	if (scene->flags & (WAIT_READ | WAIT_WRITE))
		*class = (struct wait_class){ .kind = &go_kind_rwmutex,
					      .access = scene->flags & WAIT_READ ? ACCESS_READ
										 : ACCESS_WRITE };
	else if (class->kind != &go_kind_rwmutex)
		class->kind = &go_kind_mutex;
}

#define UNSEEN "Go's sync.Mutex, where a goroutine waits and no thread does. "

static char *explain_unprobed(struct space *space, enum task_probes probes)
{
	uint32_t version = go_code_version(space);

	if (!version)
		return NULL;
	if (probes == TASK_PROBES_UNAVAILABLE)
		return g_strdup(UNSEEN "That needs uprobes, which are not available here.");
	if (!go_sync_knows(version))
		return g_strdup_printf(
			UNSEEN "It is traced, and goroutines are listed, only in programs of %s.",
			go_sync_versions);
	if (probes == TASK_PROBES_OVER_LIMIT)
		return g_strdup_printf(UNSEEN
				       "Only the first %d Go programs of a trace are probed.",
				       MOST_PROBED_PROGRAMS);
	if (probes == TASK_PROBES_TOO_LATE)
		return g_strdup(UNSEEN "A program ended before it could be probed.");
	if (probes == TASK_PROBES_REFUSED)
		return g_strdup(UNSEEN "The kernel refused the probes.");
	return g_strdup(
		UNSEEN
		"To probe it, name the running Go program with -p or -G, or start it as a COMMAND.");
}

const struct runtime runtime_go = {
	.kinds = (const struct lock_kind *const[]){ &runtime_lock, &go_kind_mutex, &go_kind_rwmutex,
						    NULL },
	.rules = rules,
	.system.functions =
		"runtime.futex* runtime.lock* runtime.unlock* runtime.note* runtime.semasleep runtime.semawakeup",
	.internal.functions = "runtime.* " GO_STANDARD_FUNCTIONS,
	.task_reader = &go_task_reader,
	.refine_wait = find_goroutines_lock,
	.explain_unprobed_tasks = explain_unprobed,
};
