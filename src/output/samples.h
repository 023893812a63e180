/* A report as weighted stacks: what flame graphs, call graphs and pprof are made from. */
#pragma once

#include "analysis/report.h"

struct sample {
	const struct report_lock *entry; /* NULL in a view of times */
	const struct time_row *time;	 /* NULL in a view of locks */
	const struct thread *thread;
	const struct stack *stack; /* never empty: an unknown one has a frame without a name */
	uint64_t time_ns;
	uint64_t count; /* acquisitions that waited, holds, stretches off the CPU, or CPU samples */
};

/*
 * Of struct sample, for the listed locks or for all times. With `holders`, the waiting that is no
 * holder's is under the thread "[no holder]", so that holders and waiters have the same total.
 */
GArray *samples_of(const struct report *report, bool holders);
GArray *samples_of_lock(const struct report_lock *entry, bool holders);

static inline const struct sample *sample_at(const GArray *samples, guint index)
{
	return &g_array_index(samples, struct sample, index);
}

/* A layer's name, "idle" or a reason. */
const char *sample_category(const struct sample *sample);
/* Untrusted, and to be freed: "Waiting for locks: shop (pid 4121), 10.0 s". */
char *samples_title(const struct report *report, bool holders);
