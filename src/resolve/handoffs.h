/* Corrects the blame for locks whose waiters each sleep on a word of their own, as the JVM's do. */
#pragma once

#include "resolve/resolver.h"

struct sum {
	struct tally tally;
	struct object *object; /* NULL for a hold or an activity stands for its word's home */
	struct wait_class class;
};

/*
 * `sums` are all those of one flush, and their waits have their objects. Gives objects to the
 * holds and activities on such words, and rescales them.
 */
void handoffs_correct(const GPtrArray *sums, struct resolver *resolver);
