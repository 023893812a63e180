/* The longest waits for locks in a slice, one by one. */
#pragma once

#include "resolve/resolver.h"

struct long_waits;

struct long_waits *long_waits_create(uint32_t count);
void long_waits_destroy(struct long_waits *waits);

/* Shorter waits have no chance of being kept. */
uint64_t long_waits_least_ns(const struct long_waits *waits);
void long_waits_add(struct long_waits *waits, struct resolver *resolver,
		    const struct long_wait_record *record);
/* Adds them to the resolver's profile, whose waits must be in it already, and starts afresh. */
void long_waits_flush(struct long_waits *waits, struct resolver *resolver, uint64_t start_ns);
