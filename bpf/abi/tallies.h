/*
 * The sums that the programs keep, and the counts of what they could not keep.
 *
 * Each CPU has two tables of tallies. The programs add to the one that control.epoch names, while
 * user space drains the other. See bpf/core/tally.h and src/capture/tables.h.
 */
#pragma once

#include "bpf/abi/waits.h"

struct stacks {
	__u64 user;
	__u64 kernel;
};

/* A tally is a count and a sum of time. Its kind says of what, and which of its records it has. */
enum tally_kind {
	TALLY_FREE,
	TALLY_WAIT,
	TALLY_SPIN,	      /* spinning that only samples and preemptions show */
	TALLY_HOLD,	      /* the time is blame: waiters x time */
	TALLY_HOLDER_OFFCPU,  /* the part of a hold's blame for time off the CPU */
	TALLY_HOLDER_RUNNING, /* the part of a hold's blame for one CPU sample */
	TALLY_OFFCPU,
	TALLY_ONCPU,
	TALLY_TIMED_HOLD, /* from taking to release, whether or not anyone waited */
};

enum outcome {
	OUTCOME_SLEPT,
	OUTCOME_SPUN, /* it ended with no further sleep */
	OUTCOME_RETRY,
	OUTCOME_FAILED,
	OUTCOME_PART,	   /* still waiting at the end of a slice */
	OUTCOME_OPEN,	   /* still waiting at the end of the trace, or of its process */
	OUTCOME_TOO_SHORT, /* under the least length; it is kept only to explain samples */
};

enum hold_evidence {
	HOLD_RELEASE,
	HOLD_OWNER,
	HOLD_PREVIOUS_WINNER,
	HOLD_WAKER,
	HOLD_UNSEEN, /* the hooks were detached, so the tally has no thread */
	HOLD_CUT,    /* the same, for waiting that the hooks did see, at the edge of a burst */
};

enum hold_ending {
	HOLD_RELEASED,
	HOLD_FROM_BEFORE, /* released, but taken before the trace; the stack is the release's */
	HOLD_OPEN,	  /* still held at the end of the trace, or of its process */
	HOLD_ORPHANED,	  /* still held at its thread's exit */
	HOLD_PART,	  /* still held at the end of a slice */
};

enum task_state {
	TASK_IS_RUNNING,
	TASK_IS_RUNNABLE,
	TASK_IS_SLEEPING,
	TASK_IS_BLOCKED, /* uninterruptible */
	TASK_IS_IO,	 /* uninterruptible, and counted as iowait */
	TASK_IS_STOPPED,
};

struct wait_key {
	__u32 flags;
	__u8 outcome;
	__u8 bucket;	   /* the bucket of the acquisition's whole wait so far */
	__u8 is_continued; /* the acquisition has been counted already */
	__u8 from_bucket;  /* the bucket that it was then counted in */
	__u16 signs;
	__u16 basis;
	__u32 site; /* see site_of(); 0 without a budget */
};

struct spin_key {
	__u32 flags;
	__u32 is_unhooked;
};

struct hold_key {
	__u32 evidence;
	__u32 bucket; /* see bucket_of_hold() */
};

struct holder_offcpu_key {
	__u64 blocked_on; /* the lock that it waited for, or 0 */
	__u32 state;
	__u32 release_stack; /* the low bits of the user stack at the hold's end */
};

struct holder_running_key {
	__u32 release_stack; /* the low bits of the user stack at the hold's end */
};

struct offcpu_key {
	__u64 waker; /* the id of a RECORD_WAKER, or 0 */
	__u8 state;
	__u8 is_continued; /* the period is already counted */
	__u16 basis;
	__u32 site;
};

struct timed_hold_key {
	__u8 type; /* enum held_type */
	__u8 is_read;
	__u8 has_waited;
	__u8 ending;
	__u8 bucket; /* the bucket of the whole hold so far */
};

/* Keys are compared whole, so the bytes that a kind does not use are zero. */
struct tally_key {
	__u64 kind;
	__u64 thread;
	__u64 lock;
	struct stacks stacks;
	union {
		__u64 words[2];
		struct wait_key wait;
		struct spin_key spin;
		struct hold_key hold;
		struct holder_offcpu_key holder_offcpu;
		struct holder_running_key holder_running;
		struct offcpu_key offcpu;
		struct timed_hold_key timed;
	};
};

/* Returns whether the tally is of events that the progress line and --max-events count. */
ABI_INLINE int tally_is_event(const struct tally_key *key)
{
	return key->kind == TALLY_WAIT
		       ? !key->wait.is_continued && key->wait.outcome != OUTCOME_TOO_SHORT
	       : key->kind == TALLY_OFFCPU ? !key->offcpu.is_continued
					   : key->kind == TALLY_ONCPU;
}

struct wait_sums {
	__u64 longest_ns; /* the longest whole wait of any of these acquisitions */
	__u64 wakeup_ns;  /* the lock's waiting between a release and these waiters' return */
};

struct hold_sums {
	__u64 held_ns;	    /* how long the lock was held while someone waited */
	__u64 unsampled_ns; /* the blame for running in holds that met no sample */
};

struct offcpu_sums {
	__u64 runqueue_ns;
};

struct timed_hold_sums {
	__u64 longest_ns;
	__u64 covered_ns; /* their part of the time that the lock was held, as readers overlap */
};

struct tally {
	struct tally_key key;
	__u64 count;
	__u64 ns;
	union {
		struct wait_sums wait;
		struct hold_sums hold;
		struct offcpu_sums offcpu;
		struct timed_hold_sums timed;
	};
};

ABI_INLINE void tally_merge(struct tally *sum, const struct tally *more)
{
	sum->count += more->count;
	sum->ns += more->ns;
	if (more->key.kind == TALLY_WAIT) {
		sum->wait.wakeup_ns += more->wait.wakeup_ns;
		if (more->wait.longest_ns > sum->wait.longest_ns)
			sum->wait.longest_ns = more->wait.longest_ns;
	} else if (more->key.kind == TALLY_HOLD) {
		sum->hold.held_ns += more->hold.held_ns;
		sum->hold.unsampled_ns += more->hold.unsampled_ns;
	} else if (more->key.kind == TALLY_OFFCPU) {
		sum->offcpu.runqueue_ns += more->offcpu.runqueue_ns;
	} else if (more->key.kind == TALLY_TIMED_HOLD) {
		sum->timed.covered_ns += more->timed.covered_ns;
		if (more->timed.longest_ns > sum->timed.longest_ns)
			sum->timed.longest_ns = more->timed.longest_ns;
	}
}

/* A table is a write-back cache: a tally that loses its place goes through the ring. */
#define TALLY_SETS 1024
#define TALLY_WAYS 2

struct tally_set {
	struct tally ways[TALLY_WAYS];
};

/* ---- Each CPU's counters ---- */

/* A program may interrupt or preempt another, so each CPU has several work areas. */
#define WORK_LEVELS 5
#define WORK_BYTES 69632

struct losses {
	__u64 events;
	__u64 stacks;
	__u64 offcpu_ns;
	__u64 user_ns;
	__u64 sleeping_ns;
	__u64 spinning_ns;
};

/* Nearly every unclassified sleep turns out to be no wait, so its time is not lost waiting. */
ABI_INLINE void losses_add(struct losses *lost, const struct tally *tally)
{
	__u32 flags = tally->key.wait.flags;

	lost->events += tally->count;
	if (tally->key.kind == TALLY_OFFCPU || tally->key.kind == TALLY_ONCPU)
		lost->offcpu_ns += tally->ns;
	else if (tally->key.kind != TALLY_WAIT || flags & WAIT_UNCLASSIFIED)
		return;
	else if (!wait_has(flags, TRAIT_KERNEL))
		lost->user_ns += tally->ns;
	else if (wait_is_spinlock(flags))
		lost->spinning_ns += tally->ns;
	else
		lost->sleeping_ns += tally->ns;
}

/* Each work area begins with this, which is all of it that user space reads. */
struct work_head {
	__u64 busy;
	__u64 uses;
	__u64 is_table_busy; /* in level 0 alone: see tally_add() */
	__u64 probe_hits;
	__u64 calls;	/* the calls of hooks on this CPU, in level 0 alone */
	__u64 hooks_ns; /* the time of those calls: see core/meter.h */
	struct losses lost;
};
