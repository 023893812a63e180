/* The tallies of all CPUs, summed until they are turned into a profile's rows. */
#pragma once

#include "resolve/rows/charges.h"
#include "resolve/rows/examples.h"
#include "resolve/rows/resolver.h"
#include "resolve/rows/tally_keys.h"

struct tallies;

/* With `scales_blame`, holders get only what tallies_charges() is told of. */
struct tallies *tallies_create(bool scales_blame, struct examples *examples);
/* NULL without that. */
struct charges *tallies_charges(const struct tallies *tallies);
void tallies_destroy(struct tallies *tallies);

void tallies_add(struct tallies *tallies, const struct tally *tally);
uint32_t tallies_count(const struct tallies *tallies);
void tallies_set_clock(struct tallies *tallies, struct trace_clock clock);
/*
 * Adds them to the resolver's profile, and starts afresh. Unless `is_final`, the samples that
 * nothing explains yet are kept for the next flush.
 */
void tallies_flush(struct tallies *tallies, struct resolver *resolver, bool is_final);
