/* Judges the places at which tasks wait: goroutines, coroutines and virtual threads. */
#pragma once

#include "analysis/judge/sleeps.h"

/* The places of threads and sockets must have been judged. */
void task_rules_judge(struct sleeps *sleeps);

/*
 * Returns how many of the outermost frames of `other` are those of `place`, if its tasks began in
 * the same function and are at work. Otherwise it returns 0.
 */
uint32_t task_rules_shared_depth(const struct sleep_place *place, const struct sleep_place *other);
