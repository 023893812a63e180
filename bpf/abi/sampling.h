/*
 * What user space shares with the sampler, which follows the threads while the hooks are detached.
 * bpf/hooks/tick.bpf.c says how it works.
 */
#pragma once

#include "bpf/abi/basics.h"

/* The sampler's mean period. At this one, a wait of 100 ms is timed to within 5%. */
#define TICK_PERIOD_NS 4000000
/* This many clocks share each tick, and their cookies count from 0. */
#define TICK_CLOCKS 2
/* A sleep that lasts this long gets a stack of its own, and its lock's owner is read. */
#define LONG_SLEEP_NS 30000000

/* While next to nothing waits, CPU samples come only once in this many of their periods. */
#define CALM_SAMPLE_PERIODS 4

/* The basis of a wait says how its time is known. */
enum basis {
	BASIS_HOOKS,
	BASIS_EXAMPLE, /* A probe timed it, but the samples of its runtime have its time already. */
	BASIS_ADOPTED, /* It was in its lock's queue, but the sampler saw its beginning or end. */
	BASIS_TIMED,   /* The sampler alone saw it, at several ticks. */
	/*
	 * One tick saw it, and it stands for all the brief waits since the tick before. The ticks
	 * take turns at BRIEF_LANES values from this one on. Each lane is so an estimate by itself,
	 * and their spread gives the error of their sum.
	 */
	BASIS_BRIEF,
};

#define BRIEF_LANES 8

/* The roster has an entry for each followed thread. Each begins with what user space reads. */
struct roster_head {
	__u64 task; /* the address of its task_struct, or 0 if the entry is free */
	__u32 pid;
	__u32 tid;
	__u32 scan_number; /* of the last scan that came to it */
	__u32 busy;
};

#define ROSTER_ENTRY_BYTES 448
#define ROSTER_MOST_ENTRIES 65536

/* A verdict is what user space has found the sleeps at one site, and for one word, to be. */
enum sleep_verdict {
	SLEEP_UNKNOWN,
	SLEEP_IDLE,
	SLEEP_FOR_LOCK,
};

#define VERDICT_MASK 3ULL
#define VERDICT_SLOTS 4096

/* `word` is 0 unless the sleep is a futex wait. The low bits are left clear for a verdict. */
ABI_INLINE __u64 sleep_key(__u32 site, __u64 word)
{
	return hash_mix(hash_mix(1, site), word) & ~VERDICT_MASK;
}

ABI_INLINE __u64 verdict_slot(__u64 key)
{
	return (key >> 32) % VERDICT_SLOTS;
}

struct sampler_board {
	/* The programs write these. The first five only grow. */
	__u64 lock_ns;	    /* the time of the sleeps that are known to be for locks */
	__u64 unknown_ns;   /* that of the sleeps which may be, and have no verdict */
	__u64 spin_ns;	    /* the spinning that CPU samples have found between bursts */
	__u64 long_sleeps;  /* how many sleeps of either sort have been due for a first scan */
	__u64 aged_sleeps;  /* how often one has been due for a further scan */
	__u32 entries_used; /* no entry from this index on has ever been in use */
	__u32 has_overflowed;

	/* User space writes these. Each is a sleep_key() with its verdict. */
	__u64 verdicts[VERDICT_SLOTS];
};
