/*
 * What a holder did while others waited. Who holds a lock shows only at its release. So each thread
 * keeps its last periods off the CPU and its last CPU samples, and a release looks back over them.
 */
#pragma once

#include "bpf/core/tally.h"

#define PERIODS 8
#define SAMPLES 4
/* The longest period gives way to a shorter one at this fraction of its age. */
#define LONGEST_DECAY 16
#define LONGEST_LEAST_NS 1000000

/* One period that a thread spends off the CPU: asleep until it is woken, and then runnable. */
struct off_period {
	__u64 from_ns;
	__u64 woken_ns;
	__u64 to_ns;
	__u64 lock; /* It waited for the lock with this blame_id, if it is not 0. */
	struct stacks stacks;
	__u16 state;
	__u16 is_pause;		  /* See USE_PAUSE. */
	__u16 is_for_one_of_many; /* `lock` stands for many, and it waited for one of them. */
	__u16 is_unclassified;	  /* User space had not yet said what its place is. */
};

struct sample {
	__u64 time_ns;
	struct stacks stacks;
};

/* Both arrays are rings, whose next entries are given by the counts. */
struct history {
	__u64 blamed_until_ns; /* Until then, all that the thread does is worth a stack. */
	__u32 period_count;
	__u32 sample_count;
	struct off_period periods[PERIODS];
	struct off_period longest; /* This is the longest of those that no longer fit. */
	struct sample samples[SAMPLES];
};

/* The last period that has ended has a `back` of 1. */
static __always_inline struct off_period *history_period(struct history *history, __u32 back)
{
	return &history->periods[(history->period_count - back) % PERIODS];
}

/* Adds a period that ends at this time. */
static __always_inline void history_add_period(struct history *history,
					       const struct off_period *off, __u64 time_ns)
{
	struct off_period *oldest = history_period(history, 0), *longest = &history->longest;

	if (oldest->to_ns - oldest->from_ns >= LONGEST_LEAST_NS &&
	    oldest->to_ns - oldest->from_ns + (time_ns - longest->to_ns) / LONGEST_DECAY >
		    longest->to_ns - longest->from_ns)
		*longest = *oldest;
	*oldest = *off;
	oldest->to_ns = time_ns;
	if (!oldest->woken_ns)
		oldest->woken_ns = time_ns;
	history->period_count++;
}

/*
 * Adds a hold's tally, which is in the work area, and tallies of what the holder did between the
 * two times. `unended` is its present period, which the scheduler's hook may have failed to end.
 */
int history_add_hold(struct work *work, struct history *history, struct off_period *unended,
		     __u64 from_ns, __u64 to_ns);
