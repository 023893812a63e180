/* Shares out a lock's wait among its holders, and follows holders that wait for other locks. */
#pragma once

#include "analysis/results.h"

/* Fills in the entry's waiters, holders and activities, and the sums that go with them. */
void blame_reconcile(const struct report *report, struct report_lock *entry);

/* The rest need a reconciled entry. This sums the blame for what holders did in one state. */
uint64_t blame_in_state(const struct report_lock *entry, enum holder_state state);

/* The part of "preempted" spent on waking from `state`. Sleep and I/O count as one state. */
uint64_t blame_resuming(const struct report_lock *entry, enum holder_state state);

/* Returns the row of the preempted holder with the most blame, or NULL if there is none. */
const struct activity_row *blame_most_preempted(const struct lock *lock);

/* A place sums the activities in the same two innermost functions, whatever their lines. */
struct place {
	const struct site *site; /* the largest of them; NULL if there is none */
	uint64_t blame_ns;
};

/* Where holders spent the most time in one state. An unknown stack is the last resort. */
struct place blame_top_place(const struct report_lock *entry, enum holder_state state);

#define CHAIN_LIMIT 16

/* The holders of each lock mostly wait for the next. */
struct chain {
	const struct report_lock *locks[CHAIN_LIMIT];
	uint32_t length; /* 1: the first lock's holders wait for no other */
	/* NULL at a root cause; else in `locks`, or past the limit. */
	const struct report_lock *beyond;
};

struct chain chain_follow(const struct report_lock *first);
