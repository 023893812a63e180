/*
 * Makes waits of sightings. The sampler comes to a thread now and then, and finds it in the same
 * sleep as the last time, in another, or in none.
 *
 * A sleep is taken to begin and end half way between two visits. One that is seen only once has no
 * length to speak of. It is a sample, and stands for all the time since the visit before, which is
 * right on average however brief the sleeps are.
 *
 * A thread that has long been still is visited rarely, and then often once it stirs. So a sleep is
 * credited with the longer of two times: the gap before its first sighting, and half of that plus
 * the rest of it. The first is unbiased for sleeps shorter than that gap, and the second for longer
 * ones. Its length counts only so much of a gap, and the remainder is booked as a sample.
 */
#pragma once

#include "bpf/core/wait.h"

struct sampled_sleep {
	__u64 visited_ns;
	__u64 first_ns;	    /* when it was first seen, or was taken over from the hooks */
	__u64 first_gap_ns; /* since the visit before that; 0 if the hooks saw it begin */
	__u64 runqueue_ns;  /* the part that is not booked yet, in which it had been woken */
	__u32 sightings;
	__u16 state; /* enum task_state */
	__u16 lane;
	struct holder waiter;
	struct wait wait; /* In a trace of time off the CPU, this only keeps the times. */
};

/* No more than this of a gap between two visits counts towards the length of one wait. */
#define MOST_OF_GAP_NS (3 * TICK_PERIOD_NS / 2)

static __always_inline __u64 part_in_length_ns(__u64 gap_ns)
{
	return gap_ns / 2 < MOST_OF_GAP_NS ? gap_ns / 2 : MOST_OF_GAP_NS;
}

/* Opens the wait of a sleep that has been seen for the first time. The last must have ended. */
static __always_inline void sampled_begin(struct sampled_sleep *sleep,
					  const struct resource *resource, __u64 time_ns)
{
	sleep->first_gap_ns = elapsed_ns(sleep->visited_ns, time_ns);
	sleep->visited_ns = sleep->first_ns = time_ns;
	sleep->runqueue_ns = 0;
	sleep->sightings = 1;
	sleep->waiter.stacks = (struct stacks){ 0 };
	wait_open(&sleep->wait, resource, 0, time_ns - part_in_length_ns(sleep->first_gap_ns));
	sleep->wait.basis = BASIS_TIMED;
}

/*
 * Closes and books a sleep, which was over by this time. To end one that is still going on, give
 * the time of its last visit.
 */
int sampled_end(struct work *work, struct sampled_sleep *sleep, enum outcome outcome,
		__u64 time_ns);

/*
 * Takes the blame for an open wait whose thread has been woken. That shows that its lock was
 * released, though not by whom. sampled_end() does this itself, if it has not been done.
 */
int sampled_release(struct work *work, struct wait *wait, __u64 time_ns);

/* Takes over a sleep whose beginning is known. The caller then puts its open wait in place. */
static __always_inline void sampled_take_over(struct sampled_sleep *sleep, __u64 time_ns)
{
	sleep->visited_ns = sleep->first_ns = time_ns;
	sleep->first_gap_ns = sleep->runqueue_ns = sleep->sightings = 0;
}

/* Notes a visit that has found the thread in the same sleep, or again in none. */
static __always_inline void sampled_continue(struct sampled_sleep *sleep, __u64 time_ns)
{
	sleep->visited_ns = time_ns;
	sleep->sightings++;
}
