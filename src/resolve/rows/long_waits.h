/* The longest single waits of a slice, each with those that held its lock meanwhile. */
#pragma once

#include "resolve/rows/tallies.h"

struct long_waits;

/* `count` is how many to keep. Under -m, the tallies are told what each holder is to blame for. */
struct long_waits *long_waits_create(uint32_t count, uint64_t min_wait_ns, struct tallies *tallies);
void long_waits_destroy(struct long_waits *waits);

/* Returns the length below which a wait need not be sent. */
uint64_t long_waits_least_ns(const struct long_waits *waits);
/* Each hold must be added before the waits that it has ended. */
void long_waits_add_hold(struct long_waits *waits, const struct long_hold_record *record);
void long_waits_add(struct long_waits *waits, struct resolver *resolver,
		    const struct long_wait_record *record);
/* For a hold that lasts to the trace's end, and so comes after its waits. */
void long_waits_add_owner(struct long_waits *waits, uint64_t blame_id, const struct holder *owner,
			  uint64_t since_ns);
/* Moves them into the profile, with their times counted from `start_ns`. */
void long_waits_flush(struct long_waits *waits, struct resolver *resolver,
		      struct examples *examples, uint64_t start_ns);
