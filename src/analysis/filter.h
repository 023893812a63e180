/*
 * The filter says which waits a report is about. It is built from options, and tested row by row.
 */
#pragma once

#include "profile/profile.h"

/* The end of an address, as the text table shows it after an @ and as --lock takes it. */
#define FILTER_ADDRESS_TAIL 0xffffff

enum filter_key {
	FILTER_LAYER,
	FILTER_TYPE,
	FILTER_LOCK,
	FILTER_SYMBOL,
	FILTER_DSO,
	FILTER_STATE,
	FILTER_KEY_COUNT
};

/* The long names of their options. */
extern const char *const filter_key_names[FILTER_KEY_COUNT];

struct filter_item {
	char *text;
	bool excludes;
};

/* What a live trace does in the kernel. It owns nothing; NULL or empty is "any". */
struct thread_filter {
	const GArray *pids; /* of uint32_t */
	const GArray *tids;
	const char *cgroup;
	const char *comm;
	bool has_uid;
	uint32_t uid;
	const GPtrArray *programs; /* of char *: processes by name, beside `pids` */
};

/*
 * A row must pass every key: match one of its including items, if it has any, and none of its
 * excluding ones. All zero, it passes everything.
 */
struct filter {
	GArray *items[FILTER_KEY_COUNT]; /* of struct filter_item, or NULL */
	bool failed;
	struct thread_filter threads;
};

/* Adds a list with commas. Layers and states are checked here, and types later. */
bool filter_add(struct filter *filter, enum filter_key key, const char *list, GError **error);
void filter_clear(struct filter *filter);
/* Fails unless each item of --type is among `types`, an array of const char *. */
bool filter_check_known_types(const struct filter *filter, const GPtrArray *types, GError **error);

bool filter_is_set(const struct filter *filter);
bool filter_has_threads(const struct filter *filter);
/* It asks for locks by name or type, so those are ranked even if they are idle or small. */
bool filter_names_locks(const struct filter *filter);

/* What the keys are tested on. `lock` is NULL for a row of time, and `state` 0 for a wait. */
struct filter_subject {
	const struct lock *lock;
	const struct stack *stack;
	char state;
	bool on_cpu;
};

/* Adds each item that matches to the set `matched`, unless that is NULL. */
bool filter_passes(const struct filter *filter, enum filter_key key,
		   const struct filter_subject *subject, GHashTable *matched);
bool filter_passes_thread(const struct filter *filter, const struct thread *thread);
/* Whether --lock may let it pass, in the end. A lock with no name will be named after a caller. */
bool filter_may_pass_lock(const void *filter, const struct lock_info *info);
