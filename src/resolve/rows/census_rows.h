/* Turns a scan that serves as a census into the rows of profile/census.h. */
#pragma once

#include "resolve/catalog/scan.h"
#include "resolve/rows/resolver.h"

/* Remembers the sockets from one census to the next. */
struct census_memory;

struct census_memory *census_memory_create(void);
void census_memory_destroy(struct census_memory *memory);

/* Returns the address that a row has for a channel, which may be NULL. */
const char *census_rows_address(struct profile *profile, const struct channel *channel);

/* `at_locks` is the set of the scan's snapshots that wait for a lock. */
void census_rows_add(struct census_memory *memory, struct resolver *resolver,
		     const struct scan *scan, GHashTable *at_locks);
