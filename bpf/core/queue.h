/*
 * How much waiting has accrued on each lock, for its holders to be charged with.
 *
 * One word holds the number of waiters n in its low bits, and above them X, the sum of their exit
 * times less the sum of their entry times. At any time t the waiting so far is n * t + X, modulo
 * the width of X. So entering and leaving are each one atomic add, and need no lock.
 */
#pragma once

#include "bpf/abi/bucket.h"
#include "bpf/core/wait_state.h"

#define LOCK_SLOTS 16384
#define LOCK_WAYS 4
#define NO_SLOT LOCK_SLOTS
#define WAITER_BITS 16
#define WAITER_MASK ((1ULL << WAITER_BITS) - 1)

/* This is what is known of the thread that made a futex wake: see waits/behaviour.h. */
struct wake {
	__u64 turn_ns; /* when it was itself last woken in that queue, or 0 */
	__u8 is_first; /* this is its first wake in that queue since then */
	__u8 is_broadcast;
	__u8 is_by_past_waiter;
	__u8 is_by_outsider;
	__u8 is_out_of_turn;
};

struct user_lock_state {
	__u64 blame_id;	     /* the blame_id of its latest wait */
	__u64 busy_since_ns; /* it has had waiters without a break since this time */
	/* A futex word has the id of the other queue that its latest wait joined, or 0 for none. */
	__u64 queue;
	union {
		__u64 horizon_ns; /* A futex word has the wait_horizon_ns() of its latest wait. */
		__u64 arrivals;	  /* A place's queue counts the waits that have joined it. */
	};
	union {
		/* With PLACE_IN_ORDER, a word has its wait's number in the place's queue here. */
		__u32 ticket;
		/* A queue has the low bits of the time at which a thread was last woken in it. */
		__u32 last_turn_ns;
	};
	__u8 is_paired;
	__u8 is_crowded;
	__u8 is_watched;
	__u8 is_unclassified; /* its place is not known yet, and may have a queue */
	struct wake wake;
};

struct kernel_lock_state {
	__u64 won_ns;
	struct holder winners[2]; /* the last two threads to get it after a wait */
};

/* This is one queue. Its id is that of a lock, a futex word or a place. */
struct lock_state {
	__u64 id;
	__u64 accrual;
	__u64 taken;	/* how much of `accrual` has been charged, shifted as X is */
	__u64 since_ns; /* when the part that is not yet charged began to accrue */
	__u64 released_ns;
	union {
		struct kernel_lock_state kernel;
		struct user_lock_state user;
	};
	__u64 padding[4];
};

_Static_assert(sizeof(struct lock_state) == 128, "two cache lines");

ARRAY_MAP(lock_states, struct lock_state, LOCK_SLOTS);

/* These return a slot, or NO_SLOT. A waiter that gets none is counted, but blames no one. */
__u32 queue_find(__u64 lock);
__u32 queue_enter(__u64 lock, __u64 now_ns);
/* Enters a user lock's queue, and notes there the id that its holders are booked to. */
__u32 queue_enter_user(__u64 id, __u64 blame_id, __u64 now_ns);

/* Takes one waiter out of both queues. Either slot may be NO_SLOT. */
int queue_leave(__u32 slot, __u32 queue_slot, __u64 now_ns);

/*
 * Takes what has accrued in the queue at blame->slot, from the last taking until blame->at_ns, and
 * fills in the rest of `blame`. A taker whose clock is older than the last one's gets nothing.
 * Unless `horizon_ns` is 0, it gets no more than its present waiters, up to `most_waiters`, can
 * have waited since that time.
 */
int queue_take(struct blame *blame, __u64 horizon_ns, __u64 most_waiters);
#define ALL_WAITERS WAITER_MASK

/* Returns NULL for NO_SLOT. */
static __always_inline struct lock_state *queue_at(__u32 slot)
{
	return bpf_map_lookup_elem(&lock_states, &slot);
}
