/* The mutex of an nginx shared zone. A worker spins for it, then sleeps on its semaphore. */
#include <semaphore.h>

#include "runtimes/runtime.h"
#include "target/peek.h"

/* An ngx_shmtx_t, and what follows it in the zone's ngx_slab_pool_t. */
struct zone_mutex {
	uint64_t lock_address; /* of a word with the owner's pid, or 0 */
	uint64_t waiters_address;
	uint64_t has_semaphore;
	sem_t semaphore; /* begins with its futex word */
	uint64_t spins;
	uint64_t context_address; /* of a text for the log: ` in limit_req zone "NAME"` */
};

#define CONTEXT_PREFIX " in "
#define CONTEXT_BYTES 128

static uint64_t mutex_object(struct word_use word)
{
	return word.address - offsetof(struct zone_mutex, semaphore);
}

/* False if what surrounds the futex word does not have this layout. */
static bool read_mutex(uint32_t tid, uint64_t word_address, struct zone_mutex *mutex)
{
	return peek_memory(tid, mutex_object((struct word_use){ .address = word_address }), mutex,
			   sizeof(*mutex)) &&
	       mutex->has_semaphore == 1 &&
	       mutex->waiters_address == mutex->lock_address + sizeof(uint64_t);
}

static char *zone_name(const struct announced_lock *lock)
{
	char context[CONTEXT_BYTES] = "";
	struct zone_mutex mutex;

	if (!lock->pid || !read_mutex(lock->pid, lock->address, &mutex) ||
	    !peek_memory(lock->pid, mutex.context_address, context, sizeof(context) - 1) ||
	    !g_str_has_prefix(context, CONTEXT_PREFIX) || !g_str_has_suffix(context, "\""))
		return NULL;
	return g_strdup(context + strlen(CONTEXT_PREFIX));
}

static struct owner find_owner(const struct announced_lock *lock,
			       const struct thread_snapshot *waiter)
{
	struct zone_mutex mutex;
	uint64_t pid;

	(void)lock;
	if (!read_mutex(waiter->tid, waiter->address, &mutex) ||
	    !peek_memory(waiter->tid, mutex.lock_address, &pid, sizeof(pid)) || pid > INT32_MAX)
		return (struct owner){ 0 };
	return (struct owner){ .tid = pid };
}

static const struct lock_kind mutex = { "nginx_shmtx", "zone mutex", .object = mutex_object,
					.name = zone_name, .find_owner = find_owner };

static const struct frame_rule rules[] = {
	{ "ngx_shmtx_lock", .over = { &kind_semaphore }, .kind = &mutex },
	{ 0 },
};

static const struct fingerprint fingerprints[] = {
	{ "[zone mutex wake]", .calls = { "sem_post" }, .inside = "sem_post new_sem_post" },
	{ 0 },
};

const struct runtime runtime_nginx = {
	.kinds = (const struct lock_kind *const[]){ &mutex, NULL },
	.rules = rules,
	.system.functions = "ngx_shmtx_* [zone?mutex?wake]",
	.fingerprints = fingerprints,
	.stripped_modules = "nginx*",
};
