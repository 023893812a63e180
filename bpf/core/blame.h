/*
 * How much waiting has accrued on each lock, for its holders to be charged with.
 *
 * One word holds the number of waiters n in its low bits, and above them X, the sum of their exit
 * times less the sum of their entry times. At any time t the waiting so far is n * t + X, modulo
 * the width of X. So entering and leaving are each one atomic add, and need no lock.
 */
#pragma once

#include "bpf/abi/bucket.h"
#include "bpf/stacks/stacks.h"

#define LOCK_SLOTS 16384
#define LOCK_WAYS 4
#define NO_SLOT LOCK_SLOTS
#define WAITER_BITS 16
#define WAITER_MASK ((1ULL << WAITER_BITS) - 1)

/* What is known of the thread that made a futex wake: see behaviour.h. */
struct wake {
	__u64 turn_ns; /* when it was itself last woken in that queue, or 0 */
	__u8 is_first; /* since then */
	__u8 is_broadcast;
	__u8 is_by_past_waiter;
	__u8 is_by_outsider;
	__u8 is_out_of_turn;
};

struct user_lock_state {
	__u64 blame_id;	     /* as in its latest wait */
	__u64 busy_since_ns; /* it has had waiters all the time since */
	__u64 queue; /* of a futex word: the other queue that its latest wait joined, or 0 */
	union {
		__u64 horizon_ns; /* of a futex word: wait_horizon_ns() of its latest wait */
		__u64 arrivals;	  /* of a place's queue: how many waits have joined it */
	};
	union {
		__u32 ticket;	    /* of a word with a queue: its wait's number there, with
				       PLACE_IN_ORDER */
		__u32 last_turn_ns; /* of a queue: the low bits of when a thread was last woken in
				       it */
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

/* Of a lock, a futex word or a queue. */
struct lock_state {
	__u64 id;
	__u64 accrual;
	__u64 taken;	/* how much of it has been charged, in the position of X */
	__u64 since_ns; /* when the rest began to accrue */
	__u64 released_ns;
	union {
		struct kernel_lock_state kernel;
		struct user_lock_state user;
	};
	__u64 padding[4];
};

_Static_assert(sizeof(struct lock_state) == 128, "two cache lines");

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
/* The same for a user lock. */
__u32 blame_enter_user(__u64 id, __u64 blame_id, __u64 now_ns);

/* Either slot may be NO_SLOT. */
int blame_leave(__u32 slot, __u32 queue_slot, __u64 now_ns);

/* These send the wait, or the hold, whose tally is in the work area. */
int blame_send_long_wait(struct work *work, const struct wait *wait);
int blame_send_long_hold(struct work *work, __u64 end_ns);

static __always_inline struct lock_state *blame_state(__u32 slot)
{
	return bpf_map_lookup_elem(&lock_states, &slot);
}

static __always_inline __u64 blame_accrued(__u64 accrual, __u64 now_ns)
{
	return (accrual & ~WAITER_MASK) + ((accrual & WAITER_MASK) * now_ns << WAITER_BITS);
}

/*
 * Takes what has accrued since the last taking. A taker with an older clock gets nothing. Unless
 * `horizon_ns` is 0, it gets no more than its present waiters, up to `most_waiters`, can have
 * waited since then.
 */
static __always_inline struct blame blame_take_since(__u32 slot, __u64 horizon_ns,
						     __u64 most_waiters, __u64 now_ns)
{
	struct lock_state *state = blame_state(slot);
	struct blame blame = { .at_ns = now_ns, .slot = slot };
	__u64 taken, accrual, amount;

	if (!state)
		return blame;
	taken = *(volatile __u64 *)&state->taken;
	accrual = *(volatile __u64 *)&state->accrual;
	amount = blame_accrued(accrual, now_ns) - taken;
	blame.since_ns = state->since_ns > horizon_ns ? state->since_ns : horizon_ns;
	if ((__s64)amount <= 0)
		return blame;
	if (horizon_ns) {
		__u64 waiters = accrual & WAITER_MASK ?: 1;
		__u64 most = (waiters < most_waiters ? waiters : most_waiters) *
				     elapsed_ns(horizon_ns, now_ns)
			     << WAITER_BITS;

		amount = amount < most ? amount : most;
	}
	if (__sync_val_compare_and_swap(&state->taken, taken, taken + amount) == taken) {
		blame.ns = amount >> WAITER_BITS;
		state->since_ns = now_ns;
	}
	return blame;
}

static __always_inline struct blame blame_take(__u32 slot, __u64 now_ns)
{
	return blame_take_since(slot, 0, WAITER_MASK, now_ns);
}

/* Whether the hold may be a notable part of a wait that is sent by itself. */
static __always_inline bool blame_is_slow(struct blame blame)
{
	__u64 held_ns = elapsed_ns(blame.since_ns, blame.at_ns);

	return config.long_waits &&
	       (held_ns >= LONG_HOLD_NS || held_ns >= control.long_wait_ns / 8);
}

/* Starts the tally of a hold. */
static __always_inline struct tally *blame_tally(struct work *work, __u64 lock,
						 const struct holder *holder,
						 enum hold_evidence evidence, struct blame blame)
{
	struct tally *tally = tally_begin(work, TALLY_HOLD, holder->thread, lock, holder->stacks);

	tally->key.hold.evidence = evidence;
	tally->ns = blame.ns;
	tally->hold.held_ns = elapsed_ns(blame.since_ns, blame.at_ns);
	tally->key.hold.bucket = bucket_of_hold(tally->hold.held_ns);
	if (blame_is_slow(blame) && holder->thread)
		blame_send_long_hold(work, blame.at_ns);
	return tally;
}

/* Adds the tally of a hold and, unless `thread` is NULL, what it did between the two times. */
int activity_add_hold(struct work *work, struct thread *thread, __u64 from_ns, __u64 to_ns);
