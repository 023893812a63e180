/*
 * A moment is what is remembered of one step of a trend: the holders that caused most of its
 * waiting, and the longest waits that were under way. Its size is bounded, and it points into no
 * profile. Locks are known by their keys.
 */
#pragma once

#include "analysis/place_name.h"

/* A wait often lasts for several steps, whose moments share it by counting references. */
struct moment_wait {
	char *lock_key;
	uint32_t tid;
	bool is_of_task;   /* several tasks can wait under one thread at the same time */
	uint64_t begin_ns; /* from the start of its own trace */
	uint64_t chart_ns; /* the same instant on the trend's clock, where traces follow in a row */
	uint64_t unix_ns;  /* and counted from 1970; 0 is unknown */
	uint64_t wait_ns;
	struct place_name place;
	int holder_count;
	struct moment_wait_holder {
		uint32_t tid;
		uint64_t held_ns;
		struct place_name place;
	} holders[WAIT_HOLDERS];
};

struct moment_blame {
	char *lock_key;
	bool is_wakeup; /* the time from a release to the waiter's return, which has no place */
	struct place_name place;
	uint64_t blame_ns;
};

/* So many holders are kept, of all locks together. */
#define MOMENT_BLAMES 32

struct moment {
	uint64_t unix_ns; /* when it began; 0 is unknown */
	GArray *blames;	  /* of struct moment_blame, the largest first */
	GPtrArray *waits; /* of struct moment_wait, the longest first */
};

/* The caller has one reference. The wait's trace began at `epoch_ns`, which is 0 if unknown. */
struct moment_wait *moment_wait_create(const struct long_wait *wait, uint64_t epoch_ns,
				       uint64_t chart_ns);
void moment_wait_unref(void *wait);
/* Sorts an array of them, the longest first. */
void moment_waits_sort(GPtrArray *waits);

struct moment *moment_create(uint64_t unix_ns);
void moment_destroy(struct moment *moment);
/* Adds `later`, and destroys it. */
void moment_join(struct moment *moment, struct moment *later);

/* These copy, or take a reference to, what they keep. */
void moment_add_wait(struct moment *moment, struct moment_wait *wait);
void moment_add_blame(struct moment *moment, const struct moment_blame *blame);

/* How much of a lock's waiting it has a cause for. */
uint64_t moment_explained_ns(const struct moment *moment, const char *lock_key);
