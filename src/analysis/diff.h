/*
 * Compares two profiles of one mode, per second traced. A diff points into both profiles, which
 * must outlive it.
 */
#pragma once

#include "analysis/report.h"

enum side {
	BEFORE,
	AFTER,
	SIDE_COUNT
};

/* All the locks of one name and type, or a family, or in the other modes a reason; or a call site
 * of either. */
struct change {
	char *name; /* untrusted */
	uint64_t ns_per_s[SIDE_COUNT];

	/* The rest is not for call sites. */
	const struct lock_info *lock; /* one of them, for its layer and type; or NULL */
	uint32_t lock_count[SIDE_COUNT];
	bool estimated;	    /* on either side */
	bool inferred;	    /* likewise */
	GPtrArray *waiters; /* of struct change, the largest change first */
	GPtrArray *holders; /* likewise */
};

struct diff {
	struct report *reports[SIDE_COUNT]; /* filtered, and not cut: they have every stack */
	uint64_t ns_per_s[SIDE_COUNT];	    /* in all */
	GPtrArray *changes;		    /* of struct change, the largest change first */
	/* The same for the time that locks are held. It is empty unless both sides timed that. */
	GPtrArray *holds;
	uint32_t top;	     /* how many to list; 0: all */
	GPtrArray *warnings; /* of char * */
	GHashTable *by_lock; /* private */
};

/* Of the view, only the filters and `top` count. */
struct diff *diff_create(const struct profile *before, const struct profile *after,
			 const struct view_options *view);
void diff_destroy(struct diff *diff);
typedef struct diff diff_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(diff_t, diff_destroy)

/* The one that grew most; NULL if none grew. */
const struct change *diff_worst(const struct diff *diff);

enum diff_outcome {
	OUTCOME_SAME,
	OUTCOME_BETTER,
	OUTCOME_WORSE,
	OUTCOME_COUNT
};

extern const char *const diff_outcome_titles[OUTCOME_COUNT];

/* A deadlock on one side decides. Otherwise less time is better, and idle time does not count. */
enum diff_outcome diff_judge(const struct diff *diff);
/* The outcome and its grounds as a sentence, with untrusted names in it. To be freed. */
char *diff_describe(const struct diff *diff);

/* A time of one side, per second traced. */
uint64_t diff_rate(const struct diff *diff, enum side side, uint64_t time_ns);
/* The name of the change that holds a ranked lock of either report. */
const char *diff_lock_name(const struct diff *diff, const struct lock *lock);

static inline bool change_is_worse(const struct change *change)
{
	return change->ns_per_s[AFTER] > change->ns_per_s[BEFORE];
}

/* In either direction. */
static inline uint64_t change_size(const struct change *change)
{
	return MAX(change->ns_per_s[BEFORE], change->ns_per_s[AFTER]) -
	       MIN(change->ns_per_s[BEFORE], change->ns_per_s[AFTER]);
}
