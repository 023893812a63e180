/*
 * Blame under -m. The kernel side charges a holder with all who waited, since it cannot know which
 * of those waits will last long enough to count. So each wait that does is laid over the long holds
 * of its time, and the blame of each place is scaled to what it had of those waits.
 */
#pragma once

#include "resolve/rows/holds.h"

struct charges;

struct charges *charges_create(void);
void charges_destroy(struct charges *charges);

void charges_add_hold(struct charges *charges, const struct long_hold_record *record);
/* A part of a wait that counts. `holders` is what holds_between() gave for it. */
void charges_add_wait(struct charges *charges, uint64_t blame_id, uint64_t wait_ns,
		      const GArray *holders);

/* For each tally of holds; then charges_scale() can be asked, until charges_clear(). */
void charges_add_booked(struct charges *charges, const struct tally *holds);
/* What is left of blame that was booked to the holds that end at this user stack. */
uint64_t charges_scale(const struct charges *charges, uint64_t blame_id, uint32_t release_stack,
		       uint64_t blame_ns);
void charges_clear(struct charges *charges);
