/*
 * The answers that user space gives the programs: unwind rules, what each place is, and facts.
 *
 * All share one set-associative table, in which each kind makes its keys in its own way. Only user
 * space writes it, and the programs read it with answer_lookup(). A new answer may push an old one
 * out, so a reader must always be ready to find none.
 */
#pragma once

#include "bpf/abi/basics.h"

/* ---- Unwind rules ---- */

#define RULE_SETS 16384
#define RULE_WAYS 4

/* The tag is the key xor the rule, so an entry that is half written matches nothing. */
struct rule_set {
	struct {
		__u64 tag;
		__u64 rule;
	} ways[RULE_WAYS];
};

/* An image is one program in one process. Its stacks and rules mean nothing in another. */
ABI_INLINE __u64 rule_key(__u64 salted_image, __u64 frame)
{
	return hash_mix(salted_image, frame) | 1ULL << 63;
}

ABI_INLINE __u64 guard_key(__u64 rule)
{
	return rule_key(RULE_FLAG_GUARDED, rule);
}

/*
 * New code may cover an address and leave the old code's header whole. So the check is of the
 * number in that header, and of the eight bytes of code after the frame.
 */
ABI_INLINE __u32 guard_check(__u32 number, __u64 code)
{
	return hash_mix(hash_mix(1, number), code) >> 32;
}

/* ---- Places: answers about the waits at a stack ---- */

#define PLACE_KNOWN 0x1	    /* Every answer has this, so 0 means "no answer yet". */
#define PLACE_PAIRED 0x2    /* the two futex words in eight aligned bytes are one lock's */
#define PLACE_NO_WAKE 0x4   /* one that waited for the lock may release it with no wake */
#define PLACE_OWN_WORD 0x8  /* each waiter has a word of its own, so they queue by place */
#define PLACE_UNSURE 0x10   /* it may be a lock; they queue by place unless the word is crowded */
#define PLACE_SLEEP 0x20    /* any sleep here is a wait */
#define PLACE_IN_ORDER 0x40 /* Each lock in its queue serves its waiters in order of arrival. */
#define PLACE_AFTER_YIELDS 0x80	 /* a run of sched_yield calls just before is part of the wait */
#define PLACE_BUSY_HANDLER 0x800 /* with PLACE_SLEEP: SQLite's busy handler */

struct place {
	__u64 queue : 48; /* the same for all places that are known to be one lock's */
	__u64 flags : 16;
};

ABI_INLINE __u64 place_key(__u64 stack)
{
	return rule_key(0, stack);
}

/* Returns the id that the holds of a place's queue are booked to. */
ABI_INLINE __u64 place_queue_id(__u64 queue)
{
	return hash_mix(RULE_SETS, queue) | 1;
}

/* ---- Facts: what has been found out about a program or a sleep ---- */

/* A fact is never 0, which means that there is no answer yet. */
#define FACT_NONE 1

/*
 * These are facts about a sleep: the id of the object that it is for (see vms.h), and the flags to
 * add to its wait.
 */
#define FACT_AWAITED 0x100
#define FACT_AWAITED_FLAGS 0x101
/* This fact about a lock says that --lock leaves it out, so its holds need not be timed. */
#define FACT_UNWANTED 0x102

ABI_INLINE __u64 fact_key(__u64 subject, __u32 fact)
{
	return rule_key(hash_mix(1, fact), subject);
}
