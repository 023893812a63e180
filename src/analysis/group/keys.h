/*
 * From a lock to the key and the name under which it is grouped with others. Locks with equal keys
 * count as alike. All rules that take a lock's name apart are here.
 *
 * Every result of type char * is to be freed, and is as untrusted as the name that it came from.
 */
#pragma once

#include "profile/profile.h"

/* A lock with no name of its own is called "mutex in FUNCTION", after its busiest caller. */
#define BEFORE_SITE " in "
/* A lock inside a variable whose layout is not known is called "VARIABLE+0x98". */
#define BEFORE_OFFSET "+0x"

/* For a lock that is named after a caller, points to that part of its name. Otherwise NULL. */
const char *keys_caller_in_name(const struct lock *lock);
/* The name with "[*]" for each index, and without an offset at its end. */
char *keys_pattern(const char *name);
/* The pattern of a name that has an index in it. Any other name is returned whole. */
char *keys_array_name(const char *name);

/*
 * Within one profile, only locks with equal keys can be in one cluster (see clusters.h). The shards
 * of a table differ in their busiest callers, so a caller in the name is left out.
 */
char *keys_for_cluster(const struct lock *lock);

/*
 * With --holds a lock may have no waits, and so no paths of calls to compare. Such locks are summed
 * by their type, the pattern of their name, and the place of their declaration.
 */
char *keys_for_holds(const struct lock *lock);
char *keys_name_for_holds(const struct lock *lock);

/*
 * Between two runs, offsets and the names of cloned functions may change with a rebuild, and which
 * elements of an array are contended is chance. These leave all of that out.
 */
char *keys_across_runs(const struct lock *lock);
char *keys_stable_lock_name(const struct lock *lock);
char *keys_stable_frame_name(const struct frame *frame);
