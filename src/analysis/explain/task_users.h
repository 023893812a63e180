/*
 * Measures the tasks that use some locks, for their gain. Each number is an average over the trace.
 */
#pragma once

#include "analysis/results.h"

struct task_users {
	const char *noun;
	double waiting;
	double working; /* those that began in the same functions, and wait neither for these locks
			   nor for work */
	double running; /* the threads of their processes */
	double cpus;	/* that they can use */
	bool lack_gain; /* as in a hang */
};

/* `locks` is of const struct lock. */
struct task_users task_users_find(const struct report *report, const GPtrArray *locks);
