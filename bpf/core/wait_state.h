/* The data of a wait's life cycle, which wait.h describes. Work areas and threads embed these. */
#pragma once

#include "bpf/core/settings.h"

/* What a wait is for. Only `lock` and `flags` must be given. */
struct resource {
	__u64 lock;  /* This id has been announced, and the wait is booked to it. */
	__u64 word;  /* A release finds the waiters by this id, or by `lock` if it is 0. */
	__u64 queue; /* If this is not 0, the waiting accrues under this id too. */
	__u64 address;
	__u64 cancel_word; /* A release zeroes this shared word before it wakes, if there is one. */
	__u32 flags;	   /* They include the kind: see abi/waits.h. */
	__u32 is_unqueued; /* The waiter joins no queue, so no holder is charged for it. */
};

/* A waiter has one wait at most. A wait inside another belongs to the outer one. */
struct wait {
	/* The wait is booked up to this time, or is not open if it is 0. */
	__u64 booked_ns;
	__u64 begin_ns;
	__u64 earlier_ns;  /* The same acquisition has waited this long before. */
	__u64 queued_ns;   /* The waiter has been in the queue since then, but for moments. */
	__u64 released_ns; /* With TRAIT_WOKEN_ALONE, a release woke it then. */
	__u64 lock; /* This and `address` are 0 for some kernel waits older than the trace. */
	__u64 address;
	__u64 blame_id; /* Its holders are booked to this id. */
	__u64 stack;	/* A source may keep a user stack here, or a guess at it. */
	__u32 slot;	/* This is the queue of its word or lock, or NO_SLOT. */
	/* Its waiting is charged from this queue instead, unless this is NO_SLOT. */
	__u32 queue_slot;
	__u32 flags;
	__u32 site; /* See site_of(). A source sets it after the opening. */
	__u16 signs;
	__u16 basis;
	__u16 is_stack_exact;
	__u8 has_slept;
	__u8 is_returning; /* It ends when its thread next gets a CPU: see futex_wait_on_return().
			    */
};

/* A part of a wait that has been taken off it, and is about to be booked. */
struct booking {
	__u64 from_ns;
	__u64 to_ns;
	__u64 wakeup_ns; /* This much accrued in the queue between the release and `to_ns`. */
	struct holder waiter;
};

/* The waiting, as waiters times time, that has accrued in one queue between two moments. */
struct blame {
	__u64 ns;
	__u64 since_ns;
	__u64 at_ns;
	__u64 slot;
};
