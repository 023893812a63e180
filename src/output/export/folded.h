/* A report's stacks as folded text, for the format of that name and for flame graphs. */
#pragma once

#include "analysis/diff.h"

struct folding {
	bool holders;
	bool whole_names;
	bool marks_plumbing;		/* with the suffix _[lib] */
	const struct report_lock *lock; /* only this one, without the thread's and lock's frames */
	const struct diff *diff;	/* use the names that match its two sides; or NULL */
	/*
	 * Gets each stack, root first, and may change its text. The category is a layer's name,
	 * "idle" or a reason. The same text may come many times.
	 */
	void (*take)(void *data, GString *text, const char *category, uint64_t time_ns);
	void *data;
};

void folded_walk(const struct report *report, const struct folding *folding);
