/*
 * What both sides know of PostgreSQL's memory. Only these parts of its structures are relied on,
 * which are the same from version 13 to 18; other fields are found by what they point to.
 */
#pragma once

#include "bpf/abi/basics.h"

/* A wait event has its class in the top byte. */
#define POSTGRES_CLASS_MASK 0xff000000U
#define POSTGRES_CLASS_LWLOCK 0x01000000U
#define POSTGRES_CLASS_LOCK 0x03000000U

/* How much of a PGPROC is searched for waitLock, which waitProcLock and waitLockMode follow. */
#define POSTGRES_PROC_WORDS 28

/* A LOCK begins with this tag. */
struct postgres_lock_tag {
	__u64 object;
	__u32 part;
	__u16 subpart;
	__u8 type; /* the low bits of its wait event */
	__u8 method;
};

/* A PROCLOCK, which ties one backend to one lock, begins with this tag. */
struct postgres_proclock_tag {
	__u64 lock;
	__u64 proc;
};

enum postgres_fact {
	/* These two are facts about a program: the addresses of two of its variables. */
	POSTGRES_MY_PROC,
	POSTGRES_MY_WAIT_EVENT, /* FACT_NONE before version 14 */
	/* These three are facts about a sleep: the members of struct postgres_wait. */
	POSTGRES_EVENT,
	POSTGRES_OBJECT,
	POSTGRES_WAIT_LOCK,
};

struct postgres_wait {
	__u64 event;
	/* The next two are 0 unless the wait is for a heavyweight lock. */
	__u64 object;	 /* tells it from the others with that event */
	__u64 wait_lock; /* the address of the backend's waitLock */
};

ABI_INLINE int postgres_is_lock_event(__u64 event)
{
	return (event & POSTGRES_CLASS_MASK) == POSTGRES_CLASS_LOCK ||
	       (event & POSTGRES_CLASS_MASK) == POSTGRES_CLASS_LWLOCK;
}

/* Whether a word may point into the shared memory that this PGPROC is in. */
ABI_INLINE int postgres_is_near(__u64 word, __u64 proc)
{
	const __u64 reach_bytes = 1ULL << 42;

	return word - proc + reach_bytes <= 2 * reach_bytes;
}

/* A LOCK's memory is soon used for another, so its tag stands for it. */
ABI_INLINE struct postgres_wait postgres_wait_for(const struct postgres_lock_tag *tag,
						  __u64 wait_lock)
{
	__u64 rest = (__u64)tag->part << 32 | (__u64)tag->subpart << 16 | tag->type;

	return (struct postgres_wait){ POSTGRES_CLASS_LOCK | tag->type,
				       hash_mix(hash_mix(1, tag->object), rest) | 1, wait_lock };
}
