/* Applies --as-lock, for locks that a program builds from condition variables or semaphores. */
#pragma once

#include "profile/profile.h"

/*
 * A copy of the profile in which the idle waits under a function with one of `texts` in its name
 * are contention: one lock for each process, type and function.
 */
struct profile *as_lock_regroup(const struct profile *profile, const GPtrArray *texts);
