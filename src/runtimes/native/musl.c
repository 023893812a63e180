/* musl has the functions of libc.c, with layouts of its own. */
#include <linux/futex.h>

#include "base/patterns.h"
#include "runtimes/runtime.h"

struct musl_mutex {
	uint32_t type, word;
};

#define MUTEX_TYPES 0xf
/* A mutex of the default type holds this, where the others hold their owner. */
#define NO_OWNER 16

static uint64_t mutex_object(struct word_use word)
{
	return word.address - offsetof(struct musl_mutex, word);
}

static struct owner mutex_owner(const void *object)
{
	struct musl_mutex mutex;
	uint32_t tid;

	memcpy(&mutex, object, sizeof(mutex));
	tid = mutex.word & FUTEX_TID_MASK;
	return (struct owner){ .tid = !(mutex.type & MUTEX_TYPES) && tid == NO_OWNER ? 0 : tid };
}

static const struct lock_kind mutex = { "pthread_mutex", "mutex", .object = mutex_object,
					.owner = mutex_owner };
static const struct lock_kind rwlock = { .type = "pthread_rwlock", .noun = "rwlock" };

static bool waits_in_musl(const struct frame *frames, size_t depth)
{
	for (size_t i = 0; i < depth && frames[i].plumbing; i++)
		if (patterns_match("ld-musl-* libc.musl-* libc.so", frames[i].module) ||
		    frame_is_function(&frames[i], "timedwait timedwait_cp"))
			return true;
	return false;
}

static void use_own_layouts(struct wait_class *class, const struct frame *frames, size_t depth)
{
	const struct lock_kind *own = class->kind == &kind_mutex     ? &mutex
				      : class->kind == &kind_rwlock  ? &rwlock
				      : class->kind == &kind_condvar ? &kind_queued_condvar
								     : NULL;

	if (own && waits_in_musl(frames, depth))
		class->kind = own;
}

/* A wait that a broadcast has moved to the mutex still has the condition variable's stack. */
static void find_requeued(struct wait_class *class, const struct wait_scene *scene)
{
	if (class->kind == &kind_queued_condvar && scene->flags & WAIT_MOVED && scene->lock.address)
		*class = (struct wait_class){ .kind = &mutex, .retaken = true };
}

const struct runtime runtime_musl = {
	.system.modules = "libc.musl-*",
	.system.functions =
		"start_c sccp cp_begin timedwait timedwait_cp private_cond_signal lockfile",
	.refine_stack = use_own_layouts,
	.refine_wait = find_requeued,
};
