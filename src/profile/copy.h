/* Copies from one profile into another, either whole or, for filters and regrouping, row by row. */
#pragma once

#include "profile/row_kinds.h"

/*
 * Adds all of `from`, but for locks that have no rows and that nothing refers to. Locks with the
 * same key become one, and durations add up, as slices' do.
 */
void profile_merge(struct profile *into, const struct profile *from);

/* Remembers what it has interned in `into`. It must not outlive a profile that it copied from. */
struct copier;

struct copier *copier_create(struct profile *into);
void copier_destroy(struct copier *copier);
typedef struct copier copier_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(copier_t, copier_destroy)

/*
 * Returns the lock's counterpart in `into`, with its mappings but none of its rows. NULL gives
 * NULL.
 */
struct lock *copier_lock(struct copier *copier, const struct lock *lock);
/* From now on, activities and deadlocks that refer to `lock` refer to `counterpart` when copied. */
void copier_redirect(struct copier *copier, const struct lock *lock, struct lock *counterpart);

/* These add a row of the other profile to `lock`, which is one of `into`. */
void copier_add_row(struct copier *copier, const struct row_kind *kind, struct lock *lock,
		    const void *row);
void copier_add_wait(struct copier *copier, struct lock *lock, const struct wait_row *row);
void copier_add_timed_hold(struct copier *copier, struct lock *lock,
			   const struct timed_hold_row *row);
void copier_add_time(struct copier *copier, const struct time_row *row);
void copier_add_long_wait(struct copier *copier, const struct long_wait *wait);
void copier_add_long_waits(struct copier *copier, const struct profile *from);
/* Adds all the rows of `from` to `lock`. */
void copier_add_rows(struct copier *copier, struct lock *lock, const struct lock *from);

/*
 * A lock whose waits go to several others. Nothing says which waiter a holder kept waiting, and a
 * row's wake-up delay is what all the waiters lost. So each part gets its share of both.
 */
struct division {
	const struct lock *from;
	uint64_t whole_ns;
	uint64_t wakeup_ns;
};

struct division division_of(const struct lock *from);
/* Returns one of the lock's waits, with its share of the wake-up delay. */
struct wait_row division_share(const struct division *division, const struct wait_row *row);
/* Adds all the holds and activities, with the blame for `part_ns` of the waiting. */
void copier_add_blame(struct copier *copier, struct lock *lock, const struct division *division,
		      uint64_t part_ns);

/* Adds a lock with all of its rows. */
void copier_add_lock(struct copier *copier, const struct lock *lock);
/* Adds the deadlocks and the stalls. */
void copier_add_hangs(struct copier *copier, const struct profile *from);
/*
 * Adds what is no row: target, duration, coverage, losses, warnings, hangs and inversions. Stalls
 * are about a profile's end, so those of `from` replace any others.
 */
void copier_add_header(struct copier *copier, const struct profile *from);
/* Adds the header and the ROWS_OF_SUMMARY, which is all that no filter applies to. */
void copier_add_summary(struct copier *copier, const struct profile *from);
/* Adds all but the locks and their rows. Call it after any copier_redirect(). */
void copier_add_rest(struct copier *copier, const struct profile *from);
