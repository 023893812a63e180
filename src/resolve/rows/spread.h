/*
 * Finds how far a lock's total may be off, from the tallies that the sampler has had a part in.
 * Variances add up, over rows and over slices, so those are what a profile keeps.
 */
#pragma once

#include "resolve/rows/examples.h"

/* The waits for one lock in one flush. */
struct spread {
	uint64_t id;
	uint64_t wait_ns;
	uint64_t probed_ns; /* the part of that whose holders Go's probes have blamed already */
	uint64_t wakeup_ns; /* the part that its examples put down to wake-up delay */

	/* Private. */
	struct unexplained unexplained;
	double lanes_ns[BRIEF_LANES];
	double variance_ns2;
};

/* Adds a TALLY_WAIT, a TALLY_SPIN, or a hold that went unseen. */
void spread_add(struct spread *spread, const struct tally *tally);
struct unexplained spread_unexplained(const struct spread *spread);
/* These return the part of each that goes to a row with this much of the waiting. */
uint64_t spread_wakeup_ns(const struct spread *spread, uint64_t wait_ns);
uint64_t spread_variance_us2(const struct spread *spread, uint64_t wait_ns);
