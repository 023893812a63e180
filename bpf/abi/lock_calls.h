/* The probes on the functions that take and release locks: see lock_calls.bpf.c. */
#pragma once

#include "bpf/abi/records.h"

/* A thread's further locks are not timed, and each counts as a lost event. */
#define HELD_MOST 32
#define HOLD_TRACES 65536
#define ORDER_GRANULES 262144

enum held_type {
	HELD_MUTEX,
	HELD_RWLOCK,
	HELD_SPINLOCK,
	HELD_KERNEL_MUTEX,
};

/* In the order of attaching: no hold may be seen to begin before its end can be. */
enum lock_action {
	LOCK_UNLOCK,
	LOCK_RENEW,	 /* the lock is made, or destroyed */
	LOCK_FREE,	 /* a block of the heap, of a size that is not known */
	LOCK_FREE_CHUNK, /* the same, with glibc's header before it */
	LOCK_FREE_SIZED, /* its size is the second argument */
	LOCK_RETURN,	 /* from any of the following */
	LOCK_TAKE,
	LOCK_TRY,   /* it gives up, at once or in time, and so is part of no deadlock */
	LOCK_AWAIT, /* a condition variable, whose mutex is the second argument */
	LOCK_ACTION_COUNT
};

union lock_cookie {
	__u64 bits;
	struct {
		__u8 action;
		__u8 type;
		__u8 is_read;
	};
};

struct ordered_lock {
	__u64 id;
	__u64 address;
	__u64 stack; /* where it was taken */
	__u32 type;
	__u32 is_read;
};

/* A thread asks for a lock while it holds others. The header's id is the thread's. */
struct order_record {
	struct record_header header;
	__u64 image;
	__u64 held_count;
	struct ordered_lock taken;
	struct ordered_lock held[HELD_MOST]; /* only `held_count` are sent */
};

/* Any lock in this memory is gone. The header's id is the image. */
struct renewal_record {
	struct record_header header;
	__u64 address;
	__u64 size_bytes;
};
