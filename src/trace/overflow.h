/*
 * Sums for which the backlog has no room. Without their user stacks most of them merge, so a reader
 * that cannot keep up with the call paths still gets each lock's waiting, threads and blame.
 */
#pragma once

#include <stdbool.h>

#include "capture/tables.h"

#define OVERFLOW_MOST_SUMS 32768
/*
 * Beyond those, a wait gives up its thread and its length too, and adds only to its lock's total.
 */
#define OVERFLOW_MOST_TOTALS 131072

struct overflow;

struct overflow *overflow_create(void);
void overflow_destroy(struct overflow *overflow);

/* False if the tally means nothing without its stack, or if there is no room here either. */
bool overflow_add(struct overflow *overflow, const struct tally *tally);
/* Hands over the sums, and starts afresh. */
void overflow_drain(struct overflow *overflow, tally_handler handle, void *context);
/* How many events have given up their stacks, since the beginning. */
uint64_t overflow_count_stacks(const struct overflow *overflow);
