/*
 * The ring, and the records that go through it from the programs to user space.
 *
 * Each record begins with a header, whose kind says which structure it is. Most announce what an id
 * stands for; others carry sums or ask questions. bpf/core/ring.h has the protocol.
 */
#pragma once

#include "bpf/abi/usage.h"

/*
 * The ring is in segments, since Linux 5.15 limits an array's values to 4 MB. A record that passes
 * the end of one goes on in its overhang, and leaves as much of the next unused.
 */
#define RING_SEGMENT_BYTES (1U << 21)
#define RING_OVERHANG_BYTES (68U << 10)

/* Both cursors count bytes since the beginning, and each has a cache line of its own. */
struct ring_cursors {
	__u64 claimed_bytes;
	__u64 padding[7];
	__u64 read_bytes;
};

/* A record follows a word with its size, and is padded to whole words. */
ABI_INLINE __u64 ring_slot_bytes(__u64 record_bytes)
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
	RECORD_LONG_HOLD,
	RECORD_EXIT,
	RECORD_QUESTION,
	RECORD_HANDOVER,
	RECORD_PROGRAM, /* only a header: what are the facts of this program? */
	RECORD_FILE,
	RECORD_OUTSIDER, /* a thread_record of which only the pid is known */
	RECORD_SCRIPT,
	RECORD_MOVE,
	/*
	 * This is only a header. It names a goroutine that has shown a sign of life, and so is no
	 * longer in a wait from before the probes.
	 */
	RECORD_GOROUTINE,
	RECORD_ORDER,
	RECORD_RENEWAL,
	RECORD_OPEN_GO_WAIT,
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

/* A goroutine that is waiting as a slice ends. The header has the id of its lock. */
struct open_go_wait_record {
	struct record_header header;
	__u64 thread; /* in which it parked */
	__u64 stack;
	__u64 unreleased_since_ns;
	__u32 flags;
};

struct thread_record {
	struct record_header header;
	__u64 cgroup_id;
	__u64 thread_pointer;
	__u32 tid;
	__u32 uid;
	__s32 priority;
	char comm[ABI_COMM_BYTES];
	char process[ABI_COMM_BYTES];
};

struct lock_record {
	struct record_header header;
	__u64 address;
	__u32 value; /* the value that a futex was first expected to have */
	__u32 hint;
	__u64 class; /* a Java object's class, as its header has it */
	char file_name[ABI_FILE_NAME_BYTES];
};

/* A collector has moved an object, which gave it the id in the header. */
struct move_record {
	struct record_header header;
	__u64 former_id;
};

/*
 * This announces a file's locks. Their address is the inode's number, and their value is its
 * device.
 */
struct file_record {
	struct lock_record lock;
	__u64 is_whole;	  /* the names reach the root */
	char names[1024]; /* the file's, then each folder's above it, each with its NUL */
};

/* A holder, a waiter or a waker is described by its thread's id and the ids of its stacks. */
struct holder {
	__u64 thread;
	struct stacks stacks;
};

struct waker_record {
	struct record_header header;
	struct holder waker;
};

/* This is one long wait, sent by itself. The header's time is its end. */
struct long_wait_record {
	struct record_header header;
	struct tally_key key;
	__u64 blame_id;	      /* the id that its holders are booked to */
	__u64 begin_ns;	      /* when the acquisition began */
	__u64 sleep_begin_ns; /* later than that, if it has been woken in vain before */
};

/* This is one long hold, sent by itself. The header's time is its end. */
struct long_hold_record {
	struct record_header header;
	struct tally_key key;
	__u64 begin_ns; /* when the hold began or, if later, when the first waiter came */
	__u64 blame_ns;
};

struct exit_record {
	struct record_header header;
	struct usage usage;
};

/* This asks what kind of wait there is at the user stack whose id is in the header. */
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
	__u8 whole;
	__u8 is_nap;	  /* this kernel stack polls no descriptors, so it only sleeps */
	__u16 has_script; /* a script was sent just before, under the same id */
	__u64 frames[ABI_MAX_FRAMES];
};

#define SCRIPT_FRAMES 128
#define ANCHOR_UNKNOWN 1

struct script_frame {
	__u64 code;
	__u32 position;
	__u32 check; /* tells this code from any other that has had its address */
	/*
	 * Set in the outermost of the frames that one call of the interpreter runs: the low bits of
	 * an address in that call's native frame, or ANCHOR_UNKNOWN.
	 */
	__u32 anchor;
};

/* The frames that an interpreter keeps apart from the native stack, leaf first. */
struct script {
	__u32 depth;
	__u32 is_cut;
	struct script_frame frames[SCRIPT_FRAMES];
	__u32 native_sps[ABI_MAX_FRAMES]; /* the low bits, for the frames in the stack's record */
};

struct script_record {
	struct record_header header;
	struct script script;
};

#define COPY_MAX_BYTES 65536

/*
 * This has a stack's frames up to one that has no rule. A copy of the stack's memory follows it,
 * from which user space goes on.
 */
struct copy_record {
	struct stack_record known;
	__u64 salted_image;
	struct cursor cursor;
	__u64 address;
};

_Static_assert(sizeof(__u64) + sizeof(struct copy_record) + COPY_MAX_BYTES <= RING_OVERHANG_BYTES,
	       "the largest record must fit in an overhang");
