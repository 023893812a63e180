/*
 * What user space and bpf/holds share for --holds and --lock-order. One program serves all the
 * probes on a C library, and each probe's cookie tells it what the probed function does.
 */
#pragma once

#include "bpf/abi/records.h"

/* A thread's locks beyond this many are not timed, and each counts as a lost event. */
#define HELD_MOST 32
#define HOLD_TRACES 65536
#define ORDER_GRANULES 262144

enum held_type {
	HELD_MUTEX,
	HELD_RWLOCK,
	HELD_SPINLOCK,
	HELD_KERNEL_MUTEX,
};

/* Probes are attached in this order, so that no hold is seen to begin before its end can be. */
enum lock_action {
	LOCK_UNLOCK,
	LOCK_RENEW,	 /* the lock is made, or destroyed */
	LOCK_FREE,	 /* a block of the heap is freed, whose size is not known */
	LOCK_FREE_CHUNK, /* a block is freed, whose size is in glibc's header before it */
	LOCK_FREE_SIZED, /* a block is freed, whose size is the second argument */
	LOCK_RETURN,	 /* one of the three calls below returns */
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
