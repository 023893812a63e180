/* The tallies of all CPUs, summed until they are turned into a profile's rows. */
#pragma once

#include "resolve/rows/charges.h"
#include "resolve/rows/resolver.h"

/* A set, by their keys, of structures that begin with a struct tally. It frees its members. */
GHashTable *tally_set_create(void);

struct tallies;

/* With `scales_blame`, holders get only what tallies_charges() is told of. */
struct tallies *tallies_create(bool scales_blame);
/* NULL without that. */
struct charges *tallies_charges(const struct tallies *tallies);
void tallies_destroy(struct tallies *tallies);

void tallies_add(struct tallies *tallies, const struct tally *tally);
uint32_t tallies_count(const struct tallies *tallies);
/* Adds them all to the resolver's profile, and starts afresh. */
void tallies_flush(struct tallies *tallies, struct resolver *resolver);
