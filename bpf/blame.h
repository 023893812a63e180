/*
 * How much waiting has accrued on each lock, for its holders to be charged with.
 *
 * One word holds the number of waiters n in its low bits, and above them X, the sum of their exit
 * times less the sum of their entry times. At any time t the waiting so far is n * t + X, modulo
 * the width of X. So entering and leaving are each one atomic add, and need no lock.
 */
#pragma once

#include "bpf/stacks.h"

#define LOCK_SLOTS 16384
#define LOCK_WAYS 4
#define NO_SLOT LOCK_SLOTS
#define WAITER_BITS 16
#define WAITER_MASK ((1ULL << WAITER_BITS) - 1)

struct lock_state {
	__u64 lock;
	__u64 accrual;
	__u64 taken;	/* how much of it has been charged, in the position of X */
	__u64 since_ns; /* when the rest began to accrue */
	__u64 released_ns;
	__u64 won_ns;
	struct holder winners[2];  /* the last two threads to get a kernel lock after a wait */
	struct holder slow_holder; /* the last whose hold was long, for waits that are sent alone */
	__u64 slow_hold_ended_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE); /* which aligns each to its own cache lines */
	__type(key, __u32);
	__type(value, struct lock_state);
	__uint(max_entries, LOCK_SLOTS);
} lock_states __weak SEC(".maps");

/* These return a slot, or NO_SLOT. A waiter that gets none is counted, but blames no one. */
__u32 blame_find(__u64 lock);
__u32 blame_enter(__u64 lock, __u64 now_ns);

/* Sends the wait whose tally is in the work area, with its holder. */
int blame_send_long_wait(struct work *work, __u32 slot, __u64 begin_ns);

static __always_inline struct lock_state *blame_state(__u32 slot)
{
	return bpf_map_lookup_elem(&lock_states, &slot);
}

static __always_inline void blame_leave(struct lock_state *state, __u64 now_ns)
{
	__sync_fetch_and_add(&state->accrual, (now_ns << WAITER_BITS) - 1);
}

static __always_inline __u64 blame_accrued(__u64 accrual, __u64 now_ns)
{
	return (accrual & ~WAITER_MASK) + ((accrual & WAITER_MASK) * now_ns << WAITER_BITS);
}

struct blame {
	__u64 ns;
	__u64 since_ns;
	__u64 at_ns;
};

/* Takes what has accrued since the last taking. A taker with an older clock gets nothing. */
static __always_inline struct blame blame_take(struct lock_state *state, __u64 now_ns)
{
	__u64 taken = *(volatile __u64 *)&state->taken;
	__u64 accrued = blame_accrued(*(volatile __u64 *)&state->accrual, now_ns);
	struct blame blame = { .since_ns = state->since_ns, .at_ns = now_ns };

	if ((__s64)(accrued - taken) > 0 &&
	    __sync_val_compare_and_swap(&state->taken, taken, accrued) == taken) {
		blame.ns = (accrued - taken) >> WAITER_BITS;
		state->since_ns = now_ns;
	}
	return blame;
}

static __always_inline bool blame_is_slow(struct blame blame)
{
	return config.long_waits &&
	       elapsed_ns(blame.since_ns, blame.at_ns) >= control.long_wait_ns / 8;
}

/* Starts the tally of a hold. */
static __always_inline struct tally *blame_tally(struct work *work, __u64 lock,
						 const struct holder *holder,
						 enum hold_evidence evidence, struct blame blame)
{
	struct tally *tally = tally_begin(work, TALLY_HOLD, holder->thread, lock, holder->stacks);

	if (blame_is_slow(blame) && holder->thread) {
		struct lock_state *state = blame_state(blame_find(lock));

		if (state) {
			state->slow_holder = *holder;
			state->slow_hold_ended_ns = blame.at_ns;
		}
	}
	tally->key.hold.evidence = evidence;
	tally->ns = blame.ns;
	tally->hold.held_ns = elapsed_ns(blame.since_ns, blame.at_ns);
	return tally;
}

/* Adds the tally of a hold and, unless `thread` is NULL, what it did between the two times. */
int activity_add_hold(struct work *work, struct thread *thread, __u64 from_ns, __u64 to_ns);
