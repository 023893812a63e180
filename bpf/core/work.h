/*
 * The work area that a program holds while it runs: its scratch memory, its caches, and the time of
 * its event.
 *
 * A program may interrupt or preempt another, so each CPU has several areas, called levels. A
 * program takes the first free one with work_begin(), and must give it back with work_end(). NULL
 * means that none was free, and the event has then been counted as lost.
 */
#pragma once

#include "bpf/core/ring.h"
#include "bpf/core/wait_state.h"

#define BUFFER_BYTES 1024
#define KERNEL_WORDS 64
#define RECENT_STACKS 1024
#define DEPTH_TOTALS 512
#define STORMS 32

/* User memory is read into this, a piece at a time: see user_buffer(). */
struct user_buffer {
	__u64 words[BUFFER_BYTES / sizeof(__u64)];
	__u64 single; /* for a word from elsewhere, which leaves those as they are */
};

#define SITE_MARKS 16

/* A place where the kernel switches tasks: see switch_stacks_recognise(). */
struct kernel_site {
	__u64 stack;
	__u8 marks[SITE_MARKS]; /* indexes of words on the stack, or 0; the last is the highest */
};

/* Stacks that were taken lately, and stand for later events at the same place. */
struct recent_stacks {
	__u64 key;
	union {
		__s64 credit_ns; /* For waits and holds, this much more may be booked to them. */
		/*
		 * Other uses note when they were taken. Either member is 0 once they are too old.
		 */
		__u64 taken_ns;
	};
	__u32 used_ticks;
	__u32 check; /* a hash of the words that `site` marks */
	union {
		struct stacks stacks;
		struct kernel_site site;
	};
};

struct depth_total {
	__u64 sp;
	__u64 ns;
};

/*
 * Spinning cannot be preempted, and may be in an interrupt, so it is the CPU's and no thread's. The
 * programs below it stay where they are meanwhile, so its two events get the same work area.
 */
struct spin {
	__u64 switch_id; /* see context_switch_id() */
	__u64 storm_key; /* 0 unless this spin is part of a storm */
	__u64 owner;
	struct wait wait;
};

/* These are a storm's waits whose holder is not charged yet: see waits/storm.h. */
struct carried {
	__u64 ns;
	__u64 count;
};

struct storm {
	__u64 key;
	__u64 last_ns;
	struct carried carried;
	struct holder waiter;
};

/*
 * A work area also holds what would not fit on the BPF stack, which has 512 bytes for a whole chain
 * of calls.
 */
struct work {
	struct work_head head;
	__u32 cpu;
	__u32 level;
	__u64 now_ns;	     /* the event's time, but never past control.end_ns */
	__u64 is_late;	     /* the event's true time is past control.end_ns */
	__u64 holds_no_lock; /* see work_begin_in_call() */
	struct spin spin;
	__u64 sample_credit_at_ns;
	__u64 preemption_credit_at_ns[2]; /* indexed by thread_is_blamed() */
	__u64 quickest_yield_ns;	  /* this CPU's quickest sched_yield, or 0 */
	struct tally tally;		  /* the next for tally_add() */
	struct tally set_aside;		  /* a hold's, while its parts are added */
	struct booking booking;		  /* to be booked by wait_book() */
	struct wait cut;		  /* a copy of a wait, or a wait that is closed at once */
	struct carried carried;	  /* the waits of a storm that end with a kernel lock's wait */
	struct resource resource; /* the next for wait_open() */
	struct thread_snapshot snapshot;
	__u64 kernel_words[KERNEL_WORDS]; /* the top of a sleeping task's stack */

	/* The next members belong to the unwinder. */
	__u64 salted_image;
	__u64 hash;
	struct cursor cursor;
	__u64 is_stack_borrowed; /* the last user stack is that of an earlier copy */
	__u32 leaf_flags;
	__u32 buffer_bytes;
	__u64 reach_bytes; /* how much each read of user memory fetches */
	__u64 buffer_address;
	struct user_buffer spare_buffer;
	struct stack_record stack;
	struct script_record scripted;

	/* These describe the current task's virtual machine: see runtimes/vm.h. */
	struct vm_layout vm;
	__u64 vm_state;
	__u64 has_sought_vm; /* `vm` and `vm_state` are set for this event */
	__u64 script_mark;   /* the result of vm_mark(), or 0 until that is called */
	struct cpython_cursor script_cursor;
	__u64 script_fp; /* how far vm_note_labels() has come */
	struct awaited awaited;

	struct storm storms[STORMS];
	struct depth_total totals[DEPTH_TOTALS];
	struct recent_stacks recent[RECENT_STACKS];
};

_Static_assert(sizeof(struct work) <= WORK_BYTES, "a work area outgrew its place");

/* User space makes room for each CPU's areas, and then for the spares. */
ARRAY_MAP(works, char[WORK_BYTES], WORK_LEVELS);

static __always_inline struct work *work_at(__u32 cpu, __u32 level)
{
	__u32 index = cpu * WORK_LEVELS + level;

	return bpf_map_lookup_elem(&works, &index);
}

/* Claims a free work area of this CPU. Returns its index, or one that is out of range. */
__u32 work_claim(void);
/*
 * Claims a work area for a probe in user code. Any number of those may have been preempted on one
 * CPU, and must not take the areas that its other hooks need. So they get its first area, or a
 * spare.
 */
__u32 work_claim_for_probe(void);

static __always_inline struct work *work_begin(void)
{
	__u32 index = work_claim();

	return bpf_map_lookup_elem(&works, &index);
}

/*
 * Claims a work area at a system call's entry or exit, where the task holds none of the kernel's
 * locks. That lets user_buffer() fall back on the area's own buffer.
 */
static __always_inline struct work *work_begin_in_call(void)
{
	struct work *work = work_begin();

	if (work)
		work->holds_no_lock = true;
	return work;
}

static __always_inline void work_end(struct work *work)
{
	work->head.uses++;
	arch_store_release(&work->head.busy, 0);
}
