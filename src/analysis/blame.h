/* Shares out a lock's wait among its holders, and follows holders that wait in their turn. */
#pragma once

#include "analysis/report.h"

/* Fills in the entry's waiters, holders and activities, and the sums that go with them. */
void blame_reconcile(const struct report *report, struct report_lock *entry);

/* The blame of the activities in one state, and the largest of them, or NULL. */
uint64_t blame_in_state(const struct report_lock *entry, enum holder_state state);
const struct site *blame_top_activity(const struct report_lock *entry, enum holder_state state);

#define CHAIN_LIMIT 16

/* The holders of each lock mostly wait for the next. */
struct chain {
	const struct report_lock *locks[CHAIN_LIMIT];
	uint32_t length; /* 1: the first lock's holders wait for no other */
	const struct report_lock
		*beyond; /* NULL at a root cause; else in `locks`, or past the limit */
};

struct chain chain_follow(const struct report_lock *first);
