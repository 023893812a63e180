/*
 * Makes a copy of a profile in which some locks have another key or name. Locks that are given one
 * key become one lock, and whatever referred to them refers to that.
 */
#pragma once

#include "profile/copy.h"

struct regrouping {
	const struct profile *from;
	struct profile *into;
	struct copier *copier;
	GHashTable *targets; /* from a lock of `from` to the lock of `into` that takes its rows */
};

/* Every regrouping that is started must be finished. */
struct regrouping regroup_start(const struct profile *from);
/* Sends a lock's rows to the lock that `info` describes, and returns that one. */
struct lock *regroup_assign(struct regrouping *regrouping, const struct lock *lock,
			    const struct lock_info *info);
/* Copies everything in one pass, and returns the copy, which the caller owns. */
struct profile *regroup_finish(struct regrouping *regrouping);
