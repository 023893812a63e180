/*
 * What the BPF programs and user space share.
 *
 * Events are summed per CPU into tallies, whose keys are ids: 64-bit hashes of a thread, a lock or
 * a stack. What an id stands for is announced once, through the ring. An id of 0 is "none".
 * There is no hash map, since those take locks, and the handlers run inside the kernel's own locks.
 */
#pragma once

#include <linux/types.h>

#include "bpf/rule.h"

#define ABI_MAX_IDS 128
#define ABI_MAX_CPUS 8192
#define ABI_MAX_FRAMES 256
#define ABI_MAX_KERNEL_FRAMES 64
#define ABI_COMM_BYTES 16
#define ABI_FILE_NAME_BYTES 48

static inline __attribute__((always_inline)) __u64 hash_mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ (hash >> 29);
}

/* ---- Settings ---- */

struct id_list {
	__u32 count;
	__u32 ids[ABI_MAX_IDS];
};

/* A stretch of the kernel's code, and the flags of the lock that a thread in it waits for. */
struct code_range {
	__u64 start;
	__u64 end;
	__u32 flags;
	__u32 unused;
};

#define ABI_RANGES 8

/* Fixed before loading, so the verifier drops the code that is not needed. */
struct config {
	/* The sources, in any combination. */
	__u8 user_waits;
	__u8 kernel_waits;
	__u8 holders;
	__u8 offcpu;
	__u8 oncpu;

	__u8 exact;
	__u8 wakers;
	__u8 long_waits;
	__u8 everything;	 /* no target: the whole system */
	__u8 asks_of_all_sleeps; /* any sleep may be a wait, and not only a timed one */
	__u8 children;		 /* the descendants of `processes` are targets too */
	__u8 has_find_vma;
	__u8 has_release_event;
	__u8 has_file_events;
	__u32 max_frames;
	__u32 own_pid;
	__u32 pid_namespace; /* its inode; all process and thread ids are of this namespace */
	__u32 command_pid;   /* followed from its exec on, with its descendants; or 0 */
	__u64 sample_period_ns;
	__u64 ring_bytes;
	__u64 min_wait_ns;
	__u64 max_events;
	__u64 cgroup_id;		/* or 0 */
	__u64 comm[ABI_COMM_BYTES / 8]; /* or empty */
	__u32 uid;
	__u8 has_uid;
	__u8 has_cpus;
	__u64 cpus[ABI_MAX_CPUS / 64];
	__u64 named_ns;		  /* a task that is born later has only reused a listed id */
	struct id_list processes; /* all their threads are followed, as holders */
	struct id_list pids;	  /* of the threads whose waits count; empty: any */
	struct id_list tids;
	struct code_range spin_loops[ABI_RANGES];
	struct code_range slow_paths[ABI_RANGES];
	struct code_range schedulers[ABI_RANGES];
	__u64 folio_waker; /* the address of the function that wakes a folio's waiters, or 0 */
};

enum pass {
	PASS_LIST,
	PASS_SEED,  /* follow, and list, the targets that are new; open their waits under way */
	PASS_BOOK,  /* book the waits under way so far */
	PASS_CLOSE, /* the same for the last time, and take the blame that no release has taken */
};

/* Read on every event, and rarely written. */
struct control {
	__u64 end_ns;	    /* no time after this counts; 0 until the trace begins */
	__u64 salt;	    /* of rule keys and stack ids; changed when code is replaced */
	__u64 listed_ns;    /* when the list for the next PASS_BOOK began */
	__u64 long_wait_ns; /* a wait this long is also sent by itself */
	__u64 events;	    /* counted only with config.max_events */
	__u32 epoch;	    /* which of each CPU's two tables of tallies is in use */
	__u32 pass;
	__u32 thread_count;
	__u32 has_shared_waiters;
	__u32 has_moves;	/* a waiter has been requeued: see moves.h */
	__u32 has_sleep_places; /* some place has PLACE_SLEEP */
	__u32 has_debts;	/* see file_poll.h */
	__u32 has_missed_ends;	/* the end of some wait for a kernel lock has gone unseen */
	__u32 backlog_fill;	/* copies that are out of the ring but unread, in 64ths of it */
};

/* ---- Tallies ---- */

struct stacks {
	__u64 user;
	__u64 kernel;
};

/* A tally is a count and a sum of time. Its kind says of what, and which of its records it has. */
enum tally_kind {
	TALLY_FREE,
	TALLY_WAIT,
	TALLY_SPIN,	      /* spinning that only samples and preemptions show */
	TALLY_HOLD,	      /* the time is blame: waiters x time */
	TALLY_HOLDER_OFFCPU,  /* a part of a hold's blame */
	TALLY_HOLDER_RUNNING, /* likewise, for one sample */
	TALLY_OFFCPU,
	TALLY_ONCPU,
};

enum outcome {
	OUTCOME_SLEPT,
	OUTCOME_SPUN,
	OUTCOME_RETRY,
	OUTCOME_FAILED,
	OUTCOME_PART, /* still waiting at the end of a slice */
	OUTCOME_OPEN, /* still waiting at the end of the trace */
};

enum hold_evidence {
	HOLD_RELEASE,
	HOLD_OWNER,
	HOLD_PREVIOUS_WINNER,
	HOLD_WAKER,
};

enum stretch_state {
	STRETCH_RUNNING,
	STRETCH_RUNNABLE,
	STRETCH_SLEEPING,
	STRETCH_BLOCKED, /* uninterruptible */
	STRETCH_IO,	 /* uninterruptible, and counted as iowait */
	STRETCH_STOPPED,
};

/* The flags of a wait. The first six are the kernel's LCB_F_ flags. */
#define WAIT_SPIN 0x1
#define WAIT_READ 0x2
#define WAIT_WRITE 0x4
#define WAIT_RT 0x8
#define WAIT_PERCPU 0x10
#define WAIT_MUTEX 0x20
#define WAIT_KERNEL 0x40
#define WAIT_FOLIO 0x80 /* this and the next: see kernel_sleep.h */
#define WAIT_JOURNAL 0x80000
#define WAIT_BITSET 0x100
#define WAIT_PI 0x200
#define WAIT_REQUEUE 0x400
#define WAIT_VECTOR 0x800
#define WAIT_TIMED 0x1000
#define WAIT_SHARED 0x2000 /* without FUTEX_PRIVATE_FLAG */

#define WAIT_ASLEEP 0x4000   /* no futex call and no tracepoint: see sleep.h */
#define WAIT_BY_PLACE 0x8000 /* its queue may have the waiters of several locks */
#define WAIT_CROWDED 0x10000 /* two threads have waited on its word at once */
#define WAIT_YIELD 0x800000  /* with WAIT_ASLEEP: a loop around sched_yield */
#define WAIT_ON_ONE 0x20000  /* the word had this value, as a simple lock's has... */
#define WAIT_ON_TWO 0x40000  /* ...and this is "locked, with waiters" in glibc's and Rust's */
#define WAIT_IN_QUESTION 0x10000000 /* with WAIT_ASLEEP: a wait only if its place turns out so */
#define WAIT_MOVED 0x2000000	    /* it began on another word: see requeue.h */

/* With WAIT_ASLEEP. */
#define WAIT_FILE 0x04000000   /* see file_lock.h */
#define WAIT_POLLED 0x20000000 /* see file_poll.h */
#define WAIT_SYSV 0x40000000   /* see semaphore.h */
#define WAIT_UNDONE 0x08000000 /* it takes with SEM_UNDO, and has given back all that it took */

/* What a wait showed of its queue: see behaviour.h. */
#define SIGN_PASSED_ON 0x1    /* it was ended by a thread that had got its turn during it */
#define SIGN_BY_FELLOW 0x2    /* it was ended by a thread that has waited on the same word */
#define SIGN_KEPT_TURN 0x4    /* before it, its thread had a turn, and woke none of the others */
#define SIGN_IN_VAIN 0x8      /* the same, but it came straight back */
#define SIGN_BY_OUTSIDER 0x10 /* it was ended by a thread that does not wait in its queue */
#define SIGN_OUT_OF_TURN 0x40 /* it was passed on, but another thread had got a turn meanwhile */
#define SIGN_WATCHED 0x20     /* its place was known when it began, or there could be no others */

static inline __attribute__((always_inline)) int wait_is_like_mutex(__u32 flags)
{
	return (flags & (WAIT_ON_TWO | WAIT_BITSET)) == WAIT_ON_TWO;
}

/* A mutex's first event has WAIT_SPIN too. */
static inline __attribute__((always_inline)) int wait_is_spinlock(__u32 flags)
{
	return (flags & (WAIT_SPIN | WAIT_MUTEX)) == WAIT_SPIN;
}

struct wait_key {
	__u32 flags;
	__u8 outcome;
	__u8 bucket;	   /* of the acquisition's whole wait so far */
	__u8 is_continued; /* the acquisition is already counted... */
	__u8 from_bucket;  /* ...in this bucket */
	__u32 signs;
};

struct spin_key {
	__u32 flags;
};

struct hold_key {
	__u32 evidence;
};

struct holder_offcpu_key {
	__u64 blocked_on; /* the lock that it waited for, or 0 */
	__u32 state;
};

struct holder_running_key {
	__u64 release_stack; /* the user stack at the hold's end */
};

struct offcpu_key {
	__u64 waker; /* or 0 */
	__u32 state;
	__u32 is_continued; /* the stretch is already counted */
};

/* Keys are compared whole, so the bytes that a kind does not use are zero. */
struct tally_key {
	__u64 kind;
	__u64 thread;
	__u64 lock;
	struct stacks stacks;
	union {
		__u64 words[2];
		struct wait_key wait;
		struct spin_key spin;
		struct hold_key hold;
		struct holder_offcpu_key holder_offcpu;
		struct holder_running_key holder_running;
		struct offcpu_key offcpu;
	};
};

/* What the progress line and --max-events count. */
static inline __attribute__((always_inline)) int tally_is_event(const struct tally_key *key)
{
	return key->kind == TALLY_WAIT	   ? !key->wait.is_continued
	       : key->kind == TALLY_OFFCPU ? !key->offcpu.is_continued
					   : key->kind == TALLY_ONCPU;
}

struct wait_sums {
	__u64 longest_ns; /* of the acquisitions */
	__u64 wakeup_ns;  /* the lock's waiting between a release and these waiters' return */
};

struct hold_sums {
	__u64 held_ns;	    /* while someone waited */
	__u64 unsampled_ns; /* the blame for running in holds that met no sample */
};

struct offcpu_sums {
	__u64 runqueue_ns;
};

struct tally {
	struct tally_key key;
	__u64 count;
	__u64 ns;
	union {
		struct wait_sums wait;
		struct hold_sums hold;
		struct offcpu_sums offcpu;
	};
};

static inline __attribute__((always_inline)) void tally_merge(struct tally *sum,
							      const struct tally *more)
{
	sum->count += more->count;
	sum->ns += more->ns;
	if (more->key.kind == TALLY_WAIT) {
		sum->wait.wakeup_ns += more->wait.wakeup_ns;
		if (more->wait.longest_ns > sum->wait.longest_ns)
			sum->wait.longest_ns = more->wait.longest_ns;
	} else if (more->key.kind == TALLY_HOLD) {
		sum->hold.held_ns += more->hold.held_ns;
		sum->hold.unsampled_ns += more->hold.unsampled_ns;
	} else if (more->key.kind == TALLY_OFFCPU) {
		sum->offcpu.runqueue_ns += more->offcpu.runqueue_ns;
	}
}

/* A table is a write-back cache: a tally that loses its place goes through the ring. */
#define TALLY_SETS 1024
#define TALLY_WAYS 2

struct tally_set {
	struct tally ways[TALLY_WAYS];
};

/* ---- Unwind rules, written by user space ---- */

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
static inline __attribute__((always_inline)) __u64 rule_key(__u64 salted_image, __u64 frame)
{
	return hash_mix(salted_image, frame) | 1ULL << 63;
}

/* ---- Places: user space's answers about stacks, which it keeps among the rules ---- */

#define PLACE_KNOWN 0x1	   /* in every answer */
#define PLACE_PAIRED 0x2   /* the two futex words in eight aligned bytes are one lock's */
#define PLACE_NO_WAKE 0x4  /* one that waited for the lock may release it with no wake */
#define PLACE_OWN_WORD 0x8 /* each waiter has a word of its own, so they queue by place */
#define PLACE_UNSURE 0x10  /* it may be a lock; they queue by place unless the word is crowded */
#define PLACE_SLEEP 0x20   /* any sleep here is a wait */
#define PLACE_IN_ORDER                                                                             \
	0x40 /* each lock in its queue serves its waiters in the order that they came */
#define PLACE_SQLITE 0x800 /* with PLACE_SLEEP: SQLite's busy handler */

struct place {
	__u64 queue : 48; /* the same for all places that are known to be one lock's */
	__u64 flags : 16;
};

static inline __attribute__((always_inline)) __u64 place_key(__u64 stack)
{
	return rule_key(0, stack);
}

/* The id that the holds of a place's queue are booked to. */
static inline __attribute__((always_inline)) __u64 place_queue_id(__u64 queue)
{
	return hash_mix(RULE_SETS, queue) | 1;
}

/* ---- Facts: what user space has found out about a program or a sleep, also among the rules ----
 */

/* A fact is never 0, which means that there is no answer yet. */
#define FACT_NONE 1

static inline __attribute__((always_inline)) __u64 fact_key(__u64 subject, __u32 fact)
{
	return rule_key(hash_mix(1, fact), subject);
}

/* ---- The ring, and its records ---- */

/*
 * The ring is in segments, since Linux 5.15 limits an array's values to 4 MB. A record that passes
 * the end of one goes on in its overhang, and leaves as much of the next unused.
 */
#define RING_SEGMENT_BYTES (1U << 21)
#define RING_OVERHANG_BYTES (68U << 10)

/* Both count from the beginning. Each has a cache line of its own. */
struct ring_cursors {
	__u64 claimed_bytes;
	__u64 padding[7];
	__u64 read_bytes;
};

/* A record follows a word with its size, and is padded to whole words. */
static inline __attribute__((always_inline)) __u64 ring_slot_bytes(__u64 record_bytes)
{
	return sizeof(__u64) + (record_bytes + sizeof(__u64) - 1) / sizeof(__u64) * sizeof(__u64);
}

#define SEEN_SLOTS 65536

enum record_kind {
	RECORD_TALLY,
	RECORD_THREAD,
	RECORD_LOCK,
	RECORD_KERNEL_STACK,
	RECORD_USER_STACK,
	RECORD_COPY,
	RECORD_WAKER,
	RECORD_LONG_WAIT,
	RECORD_QUESTION,
	RECORD_HANDOVER,
	RECORD_PROGRAM, /* only a header: what are the facts of this program? */
	RECORD_FILE,
	RECORD_OUTSIDER, /* a thread_record of which only the pid is known */
};

struct record_header {
	__u32 kind;
	__u32 pid;
	__u64 id;
	__u64 time_ns; /* with the pid, tells which process and program */
};

struct tally_record {
	struct record_header header;
	struct tally tally;
};

struct thread_record {
	struct record_header header;
	__u64 cgroup_id;
	__u32 tid;
	__u32 uid;
	__s32 priority;
	char comm[ABI_COMM_BYTES];
	char process[ABI_COMM_BYTES];
};

enum lock_hint {
	HINT_NONE,
	HINT_SHARED,   /* a futex in shared memory: announced by each process that uses it */
	HINT_POSTGRES, /* its value is a wait event */
	HINT_KERNEL,
	HINT_MMAP_LOCK,
	HINT_PAGE_TABLE_LOCK,
	HINT_SIGLOCK,
	HINT_FILE_LOCK,
	HINT_INODE,
	HINT_POSITION,
	HINT_FOLIO,
	HINT_OTHER_FOLIO, /* of no file */
	HINT_JOURNAL,
	HINT_FLOCK,
	HINT_POSIX_LOCK,
	HINT_OFD_LOCK,
	HINT_SQLITE,
	HINT_SYSV_SEMAPHORE,
};

struct lock_record {
	struct record_header header;
	__u64 address;
	__u32 value; /* that a futex was first expected to have */
	__u32 hint;
	char file_name[ABI_FILE_NAME_BYTES];
};

/* A file's locks. Their address is the inode's number, and their value its device. */
struct file_record {
	struct lock_record lock;
	__u64 is_whole;	  /* the names reach the root */
	char names[1024]; /* the file's, then each folder's above it, each with its NUL */
};

/* A thread, and where it was. */
struct holder {
	__u64 thread;
	struct stacks stacks;
};

struct waker_record {
	struct record_header header;
	struct holder waker;
};

/* The header's time is its end. */
struct long_wait_record {
	struct record_header header;
	struct tally_key key;
	struct holder holder;
	__u64 begin_ns;
};

/* What kind of wait is there at this user stack? */
struct question_record {
	struct record_header header;
	__u32 wait_flags;
};

/* A release with this user stack has woken a thread in this place's queue. */
struct handover_record {
	struct record_header header;
	__u64 queue;
};

/* Only `depth` frames are sent. */
struct stack_record {
	struct record_header header;
	__u32 depth;
	__u32 whole;
	__u64 frames[ABI_MAX_FRAMES];
};

#define COPY_MAX_BYTES 65536

/* The frames up to one that has no rule, and the memory to go on from there, which follows. */
struct copy_record {
	struct stack_record known;
	__u64 salted_image;
	struct cursor cursor;
	__u64 address;
};

_Static_assert(sizeof(__u64) + sizeof(struct copy_record) + COPY_MAX_BYTES <= RING_OVERHANG_BYTES,
	       "the largest record must fit in an overhang");

/* ---- The task iterator's output ---- */

struct thread_snapshot {
	__u64 thread;
	__u64 salted_image;
	/* Changes whenever the thread runs; the id of a stack that user space peeks at. */
	__u64 sleep_id;
	/* Of a thread off the CPU: `sleep_id`, if none was taken; else its last sample. */
	__u64 user_stack;
	__u64 kernel_stack;
	__u64 since_ns; /* when it last left or got the CPU; 0 if that was before the trace */
	struct cursor cursor;
	__u64 stack_end;
	__u64 thread_pointer;
	__u64 saved_registers[ARCH_SAVED_REGISTERS];
	__u64 lock;  /* that it waits for, or 0 */
	__u64 label; /* the id that that wait's holders are booked to */
	__u64 address;
	__u64 accrued_ns;	/* with PASS_CLOSE: the lock's waiting since its last release... */
	__u64 accrued_since_ns; /* ...which began at this time */
	__u64 owner;		/* of a kernel lock: a thread's id, or 0 */
	__u64 program;		/* if its waits are read from its memory: an id for its facts */
	__u32 owner_tid;
	__u32 pid;
	__u32 tid;
	__u32 inner_tid; /* in its own PID namespace */
	__u32 wait_flags;
	__u8 state; /* enum stretch_state */
	__u8 counted;
	__u8 exited;
	__u8 is_in_question; /* its sleep may be a wait, by its place */
	__u8 lacks_facts;    /* it is a program's, and has slept since before it was followed */
};

/* ---- Each CPU's counters ---- */

/* A program may interrupt or preempt another, so each CPU has several work areas. */
#define WORK_LEVELS 3
#define WORK_BYTES 57344

struct losses {
	__u64 events;
	__u64 stacks;
	__u64 offcpu_ns;
	__u64 user_ns;
	__u64 sleeping_ns;
	__u64 spinning_ns;
};

static inline __attribute__((always_inline)) void losses_add(struct losses *lost,
							     const struct tally *tally)
{
	__u32 flags = tally->key.wait.flags;

	lost->events += tally->count;
	if (tally->key.kind == TALLY_OFFCPU || tally->key.kind == TALLY_ONCPU)
		lost->offcpu_ns += tally->ns;
	else if (tally->key.kind != TALLY_WAIT)
		return;
	else if (!(flags & WAIT_KERNEL))
		lost->user_ns += tally->ns;
	else if (wait_is_spinlock(flags))
		lost->spinning_ns += tally->ns;
	else
		lost->sleeping_ns += tally->ns;
}

/* The start of a work area. Only level 0 writes to the CPU's tallies. */
struct work_head {
	__u64 busy;
	__u64 uses;
	struct losses lost;
};
