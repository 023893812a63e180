/*
 * The holders of long waits whose releases no hook saw. Scans read such a lock's owner while it is
 * held, and note what that thread is doing. When the sampler reports the hold's end, each moment of
 * it goes to the owner that was seen nearest to that moment.
 */
#pragma once

#include "resolve/rows/long_waits.h"

struct owners_seen;

/* It adds to both, which must outlive it. */
struct owners_seen *owners_seen_create(struct tallies *tallies, struct long_waits *long_waits);
void owners_seen_destroy(struct owners_seen *seen);

/*
 * `holder` has the stacks that stand for the hold. A second owner of one lock and time is ignored.
 */
void owners_seen_add(struct owners_seen *seen, uint64_t blame_id, uint64_t time_ns,
		     const struct holder *holder, const struct holder_activity *activity);
/*
 * Takes a hold with HOLD_UNSEEN. If no owner was seen during it, it is left to the lock's examples.
 */
void owners_seen_charge(struct owners_seen *seen, const struct long_hold_record *record);
/* Forgets the locks that no scan has met lately, and keeps the others' ids from the next sweep. */
void owners_seen_sweep(struct owners_seen *seen, struct catalog *catalog);
