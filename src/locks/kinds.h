/* The kinds of user lock: what each is called, and where its futex words and its owner lie. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum kind {
	KIND_FUTEX, /* not recognised */
	KIND_MUTEX,
	KIND_MUTEX_PI,
	KIND_RWLOCK,
	KIND_SPIN,
	KIND_ONCE,
	KIND_LIBC,
	KIND_MALLOC,
	KIND_STDIO,
	KIND_GIL,
	KIND_JVM_MONITOR,
	KIND_JVM_LOCK,
	KIND_JVM_QUEUE, /* a lock, unless its caller says otherwise; never in a verdict */
	KIND_RUST_MUTEX,
	KIND_RUST_RWLOCK,
	KIND_GO_RUNTIME,
	KIND_MUSL_MUTEX,
	KIND_MUSL_RWLOCK,
	KIND_CONDVAR,
	KIND_MUSL_CONDVAR,
	KIND_RUST_CONDVAR,
	KIND_SEMAPHORE,
	KIND_BARRIER,
	KIND_JOIN,
	KIND_PARK,
	KIND_COUNT
};

/* As much of a lock as any owner() reads. */
#define KIND_OBJECT_BYTES 32
#define GLIBC_MUTEX_KIND_OFFSET 16

/* At most one of the two is known; neither if the lock is free, or does not say. */
struct owner {
	uint32_t tid; /* in the PID namespace of the lock's process */
	uint64_t thread_pointer;
};

/* What a futex wait shows of its word. */
struct word_use {
	uint64_t address;
	uint32_t value;
	bool is_writer;
};

struct kind_info {
	const char *type; /* as reports give it */
	const char *noun; /* for one without a name: "mutex in cache_get" */
	bool idle;
	bool by_site; /* each waiter has a word of its own, so the call site stands for the lock */
	uint64_t (*object)(struct word_use word);  /* NULL if the word is at its start */
	struct owner (*owner)(const void *object); /* NULL if it keeps none */
};

extern const struct kind_info kind_infos[KIND_COUNT];

/*
 * Whether these bytes are a priority-inheriting mutex of glibc that is held and has been waited
 * for.
 */
bool kind_is_contended_pi_mutex(const void *object);
