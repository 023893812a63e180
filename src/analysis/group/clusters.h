/*
 * Finds the locks that serve one purpose in a program, as the shards of a table do, or one global
 * in many processes. Such locks have one type and similar names, and are either declared in one
 * place or waited for along one path of calls.
 */
#pragma once

#include "profile/profile.h"

/* Locks that serve one purpose. With two or more, the cluster is reported as a family. */
struct cluster {
	GPtrArray *locks;	     /* of const struct lock, the most waited for first */
	const struct stack *busiest; /* where the first of them is most waited for */
	uint64_t wait_ns;
	uint64_t hottest_ns;
};

/*
 * Sorts locks (const struct lock, all of one profile) into an array of struct cluster. A lock that
 * has no waits, or whose name is like no other's, is in none.
 */
GPtrArray *clusters_find(const GPtrArray *locks);
