/*
 * A log of every hold of one mutex and of the wait before it. From it comes each holder's true
 * blame: waiters x time, over the stretches in which it held the lock. The mutex that is being
 * logged also protects the log.
 */
#ifndef HOLDLOG_H
#define HOLDLOG_H

#include "workload.h"

/* A wait is charged to at most this many of the holds before it. */
#define HOLDLOG_SIZE 65536

struct holder {
	const char *function;
	bool sleeps; /* its time off the CPU is sleep; otherwise it is preemption */
	double blame_ns;
	double running_ns; /* the part of blame_ns for which it was on a CPU */
};

struct hold {
	struct holder *holder;
	uint64_t acquired_ns;
	uint64_t released_ns;
	uint64_t cpu_ns;
};

struct holdlog {
	struct meter waits;
	uint64_t count;
	uint64_t acquired_cpu_ns;
	struct hold holds[HOLDLOG_SIZE]; /* a ring */
};

/* Call first thing after locking, with the time read just before the lock call. */
void holdlog_acquired(struct holdlog *log, struct holder *holder, uint64_t requested_ns);
/* Call last thing before unlocking. */
void holdlog_releasing(struct holdlog *log);
/* Prints the share of each holder, and of each activity, in the blame. NULL ends the list. */
void holdlog_print_shares(const struct holder *const *holders);

#endif
