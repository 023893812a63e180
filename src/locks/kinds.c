#include "locks/kinds.h"

#include <linux/futex.h>
#include <string.h>

/* The 64-bit layouts of glibc 2.25 and later. */
struct glibc_mutex {
	uint32_t word, count, owner, users, kind;
};

_Static_assert(offsetof(struct glibc_mutex, kind) == GLIBC_MUTEX_KIND_OFFSET, "one layout");

struct glibc_rwlock {
	uint32_t readers, writers, phase_word, writers_word, padding[2], writer;
};

struct glibc_stream_lock {
	uint32_t word, count;
	uint64_t owner;
};

#define GLIBC_MUTEX_ROBUST 0x10
#define GLIBC_MUTEX_INHERIT 0x20
#define GLIBC_MUTEX_KINDS 0x3ff
#define GLIBC_PHASE_VALUES 3
#define GLIBC_CONDVAR_WORDS 40
#define GLIBC_BARRIER_WORD 4

#define MUSL_MUTEX_WORD 4
/* A musl mutex of the default type holds this, where the others hold their owner. */
#define MUSL_NO_OWNER 16
#define RUST_RWLOCK_WRITERS_WORD 4

static uint64_t rwlock_object(struct word_use word)
{
	if (word.address % 8)
		return word.address - offsetof(struct glibc_rwlock, writers_word);
	return word.value <= GLIBC_PHASE_VALUES
		       ? word.address - offsetof(struct glibc_rwlock, phase_word)
		       : word.address;
}

static uint64_t condvar_object(struct word_use word)
{
	return word.address / 8 * 8 - GLIBC_CONDVAR_WORDS;
}

static uint64_t barrier_object(struct word_use word)
{
	return word.address - GLIBC_BARRIER_WORD;
}

static uint64_t musl_mutex_object(struct word_use word)
{
	return word.address - MUSL_MUTEX_WORD;
}

static uint64_t rust_rwlock_object(struct word_use word)
{
	return word.is_writer ? word.address - RUST_RWLOCK_WRITERS_WORD : word.address;
}

static struct owner mutex_owner(const void *object)
{
	struct glibc_mutex mutex;

	memcpy(&mutex, object, sizeof(mutex));
	if (mutex.kind & (GLIBC_MUTEX_ROBUST | GLIBC_MUTEX_INHERIT))
		return (struct owner){ .tid = mutex.word & FUTEX_TID_MASK };
	return (struct owner){ .tid = mutex.word && mutex.owner <= FUTEX_TID_MASK ? mutex.owner
										  : 0 };
}

/* The kernel's protocol, whichever library speaks it. */
static struct owner pi_owner(const void *object)
{
	uint32_t word;

	memcpy(&word, object, sizeof(word));
	return (struct owner){ .tid = word & FUTEX_TID_MASK };
}

static struct owner rwlock_owner(const void *object)
{
	struct glibc_rwlock rwlock;

	memcpy(&rwlock, object, sizeof(rwlock));
	return (struct owner){ .tid = rwlock.writer <= FUTEX_TID_MASK ? rwlock.writer : 0 };
}

static struct owner stream_owner(const void *object)
{
	struct glibc_stream_lock lock;

	memcpy(&lock, object, sizeof(lock));
	return (struct owner){ .thread_pointer = lock.word ? lock.owner : 0 };
}

static struct owner musl_mutex_owner(const void *object)
{
	struct owner owner = pi_owner((const char *)object + MUSL_MUTEX_WORD);
	uint32_t type;

	memcpy(&type, object, sizeof(type));
	return !(type & 0xf) && owner.tid == MUSL_NO_OWNER ? (struct owner){ 0 } : owner;
}

bool kind_is_contended_pi_mutex(const void *object)
{
	struct glibc_mutex mutex;

	memcpy(&mutex, object, sizeof(mutex));
	return mutex.kind & GLIBC_MUTEX_INHERIT && mutex.kind <= GLIBC_MUTEX_KINDS &&
	       mutex.word & FUTEX_WAITERS && mutex.owner &&
	       mutex.owner == (mutex.word & FUTEX_TID_MASK);
}

const struct kind_info kind_infos[KIND_COUNT] = {
	[KIND_FUTEX] = { .type = "futex", .noun = "futex" },
	[KIND_MUTEX] = { .type = "pthread_mutex", .noun = "mutex", .owner = mutex_owner },
	[KIND_MUTEX_PI] = { .type = "pthread_mutex_pi", .noun = "mutex", .owner = pi_owner },
	[KIND_RWLOCK] = { .type = "pthread_rwlock",
			  .noun = "rwlock",
			  .object = rwlock_object,
			  .owner = rwlock_owner },
	[KIND_SPIN] = { .type = "pthread_spin", .noun = "spinlock" },
	[KIND_ONCE] = { .type = "pthread_once", .noun = "once" },
	[KIND_LIBC] = { .type = "futex", .noun = "libc lock" },
	[KIND_MALLOC] = { .type = "malloc", .noun = "malloc arena" },
	[KIND_STDIO] = { .type = "stdio", .noun = "stream", .owner = stream_owner },
	[KIND_GIL] = { .type = "python_gil", .noun = "GIL" },
	[KIND_JVM_MONITOR] = { .type = "jvm_monitor", .noun = "monitor", .by_site = true },
	[KIND_JVM_LOCK] = { .type = "jvm_lock", .noun = "lock", .by_site = true },
	[KIND_RUST_MUTEX] = { .type = "rust_mutex", .noun = "mutex" },
	[KIND_RUST_RWLOCK] = { .type = "rust_rwlock",
			       .noun = "rwlock",
			       .object = rust_rwlock_object },
	[KIND_GO_RUNTIME] = { .type = "go_runtime", .noun = "runtime lock" },
	[KIND_MUSL_MUTEX] = { .type = "pthread_mutex",
			      .noun = "mutex",
			      .object = musl_mutex_object,
			      .owner = musl_mutex_owner },
	[KIND_MUSL_RWLOCK] = { .type = "pthread_rwlock", .noun = "rwlock" },
	[KIND_CONDVAR] = { .type = "condvar",
			   .noun = "condvar",
			   .idle = true,
			   .object = condvar_object },
	[KIND_MUSL_CONDVAR] = { .type = "condvar",
				.noun = "condvar",
				.idle = true,
				.by_site = true },
	[KIND_RUST_CONDVAR] = { .type = "condvar", .noun = "condvar", .idle = true },
	[KIND_SEMAPHORE] = { .type = "posix_sem", .noun = "semaphore", .idle = true },
	[KIND_BARRIER] = { .type = "barrier",
			   .noun = "barrier",
			   .idle = true,
			   .object = barrier_object },
	[KIND_JOIN] = { .type = "join", .noun = "join", .idle = true, .by_site = true },
	[KIND_PARK] = { .type = "park", .noun = "park", .idle = true, .by_site = true },
};
