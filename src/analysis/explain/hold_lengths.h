/*
 * How long the holds that kept others waiting lasted. A lock may have several kinds of hold, and a
 * mean of 2 ms and 150 ms is the length of none, so only holds that are alike are averaged.
 */
#pragma once

#include "analysis/results.h"

/* Holds of about one length. */
struct hold_length {
	uint64_t ns;
	uint64_t blame_ns;	   /* scaled to the wait, as the holders' is */
	const struct stack *stack; /* the holder with the most of that */
	uint64_t count;
};

/*
 * Of struct hold_length: those that matter, the shortest first. It is empty if most of the blame
 * is for holds that were not timed. The entry must have been reconciled.
 */
GArray *hold_lengths_find(const struct report_lock *entry);

static inline const struct hold_length *hold_length_at(const GArray *lengths, guint index)
{
	return &g_array_index(lengths, struct hold_length, index);
}
