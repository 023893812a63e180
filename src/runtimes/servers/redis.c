/*
 * Redis 6 and 7, and Valkey. The main thread parks an I/O thread that it has no work for by holding
 * that thread's own mutex, which is the only one that the thread's main function takes itself.
 */
#include "runtimes/runtime.h"

/* Debian's redis-server is a link to redis-check-rdb. */
#define SERVERS "redis-* valkey-*"

/* The other threads that can be killed, those for background jobs, wait on a condition variable. */
static const struct fingerprint fingerprints[] = {
	{ "[I/O thread]", .calls = { "makeThreadKillable", "pthread_mutex_lock" },
	  .never = "pthread_cond_*" },
	{ 0 },
};

static const struct frame_rule rules[] = {
	{ "IOThreadMain [I/O?thread]", SERVERS, .over = { &kind_mutex }, .kind = &kind_park,
	  .reach = REACH_NEXT },
	{ 0 },
};

const struct runtime runtime_redis = { .rules = rules,
				       .fingerprints = fingerprints,
				       .stripped_modules = SERVERS };
