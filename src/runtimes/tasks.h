/*
 * Tasks are waiters that a runtime schedules itself, such as goroutines. One that waits leaves its
 * thread to run others, so the kernel's hooks see nothing. Its waits are known from probes in the
 * runtime, and from reading the runtime's memory. These types carry that to resolve/tasks/.
 */
#pragma once

#include <stdint.h>

#include "bpf/abi.h"

/* Whether a program has probes on its tasks' locks, and if not, why. */
enum task_probes {
	TASK_PROBES_UNTRIED,
	TASK_PROBES_PLACED,
	TASK_PROBES_NEEDLESS, /* a forked child: such a runtime forks only to exec at once */
	TASK_PROBES_OVER_LIMIT,
	TASK_PROBES_TOO_LATE,
	TASK_PROBES_REFUSED,
	TASK_PROBES_UNAVAILABLE, /* this kernel has no uprobes */
};

/* Each takes descriptors, and time to attach, and a build may run thousands of Go programs. */
#define MOST_PROBED_PROGRAMS 64

/* A task that was found waiting for a lock when its runtime's memory was read. */
struct parked_task {
	uint64_t task;		   /* its address, as in the records of its probes */
	uint64_t lock;		   /* the address of what it waits for */
	uint32_t flags;		   /* those of its wait */
	struct stack_record stack; /* the header is left empty */
};

/* What a sampler of tasks has seen. */
struct task_sighting {
	enum {
		TASK_SAMPLE, /* tasks have waited as `parked` does, for `wait_ns` in all */
		TASK_BEGIN,  /* `parked` is in a long wait, which began at this time */
		TASK_END,    /* that of `task` is over; all are, if that is 0 */
	} kind;
	uint64_t time_ns;
	uint64_t wait_ns;
	uint32_t waiters;
	uint32_t lane; /* see BASIS_BRIEF */
	uint64_t task;
	struct sighted_task *parked; /* a reference, or NULL */
};

/* Many sightings share one, by g_atomic_rc_box_acquire(). */
struct sighted_task {
	struct parked_task parked;
	struct tally_key key; /* the reader's own: zeros, until it has met this one */
};
