/*
 * How a thread has spent its time since it was first followed, and which CPUs it may use. The
 * totals only grow between restarts, and user space takes their differences: see
 * bpf/threads/usage.h.
 */
#pragma once

#include "bpf/abi/tallies.h"
#include "bpf/abi/use.h"

/* A CPU quota of a thread's cgroup, or of one above it: see usage_count_periods(). */
struct quota {
	__u32 millicpus; /* 0 if there is no quota */
	__u32 periods;	 /* those in which the cgroup ran, since the thread was followed */
	__u32 throttled_periods;
};

#define QUOTA_LEVELS 16

/* The kernel's counts for a cgroup, which go back to its making. */
struct quota_counts {
	__u32 group; /* a hash of its address */
	__u32 periods;
	__u32 throttled_periods;
};

struct usage {
	__u64 task; /* unlike a thread's id, it outlasts a change of name; 0: nothing is known */
	__u64 thread;
	__u64 spent_ns[USE_COUNT];
	struct stacks io_stacks; /* where most of its USE_IO was, if any one place had most */
	__u32 cpus;		 /* how many its affinity allows */
	__u32 cpu_set;		 /* equal where the affinity is */
	struct quota quota;
};
