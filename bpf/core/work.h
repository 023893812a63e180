/* The work area that a program holds while it runs. */
#pragma once

#include "bpf/core/ring.h"

#define BUFFER_BYTES 1024
#define KERNEL_WORDS 64
#define RECENT_STACKS 1024
#define DEPTH_TOTALS 512
#define STORMS 32

/* Where a piece of user memory is read to: see user_buffer(). */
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
		__s64 credit_ns; /* of waits and holds: how much more may be booked to them */
		__u64 taken_ns;	 /* of the rest; either is 0 once they are too old to be used */
	};
	__u32 used_ticks;
	__u32 check; /* of a site: a hash of its marked words */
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
	__u64 address;	 /* 0: none */
	__u64 switch_id; /* see context_switch_id() */
	__u64 begin_ns;
	__u64 storm_key; /* or 0 */
	__u64 owner;
	__u32 slot;
	__u32 flags;
};

/* See storm.h. */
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

/* What a wait is for. Only `lock` must be given. */
struct resource {
	__u64 lock;	/* the id that the wait is booked to, which has been announced */
	__u64 word;	/* the id by which a futex wake finds it; 0: that of `lock` */
	__u64 queue;	/* the id under which its waiting accrues; 0: that of `word` */
	__u64 blame_id; /* the id that its holders are booked to; 0: that of `lock` */
	__u64 address;
	__u64 pending; /* with TRAIT_SLEEP: a shared word that a release first zeroes, or 0 */
	__u32 flags;
};

/* A thread has one at most: a wait inside another belongs to the outer. */
struct wait {
	/* Booked up to here; 0: none is open. Whoever changes it books the time. */
	__u64 booked_ns;
	__u64 begin_ns;
	__u64 earlier_ns;	/* the waits before this one in the same acquisition */
	struct carried carried; /* the waits of a storm, whose holder is taken to be this one's */
	__u64 lock;
	__u64 address;	   /* with `lock`, 0 for some kernel waits that began before the trace */
	__u64 nested;	   /* the address of the last lock that was waited for inside this wait */
	__u64 owner;	   /* of a kernel lock at the beginning: a task's address, or 0 */
	__u64 blame_id;	   /* the id that its holders are booked to */
	__u64 queued_ns;   /* since when it has been in the queue, but for moments */
	__u64 released_ns; /* with TRAIT_SLEEP: when a thread woke it, or 0 */
	__u64 resumed_ns;  /* when it last got a CPU after a sleep, or 0 */
	__u64 pending;	   /* as in struct resource */
	__u64 stack;	   /* of a futex wait: its user stack, or a guess at it, or 0 */
	__u64 script_mark; /* see vm_mark(), as the call began; or 0 */
	struct place place;
	__u32 slot;	  /* of its word or lock */
	__u32 queue_slot; /* where its waiting accrues, if that is elsewhere; else NO_SLOT */
	__u32 is_stack_exact;
	__u32 signs;
	__u32 flags;
	__u32 slept;
	__u32 futex_value; /* that the word was expected to have */
	__u32 has_failed;

	/* Of a kernel lock: the last contention_begin of this wait, and the task's counts then. */
	struct {
		__u32 flags;
		__u32 sleeps;
		__u64 runtime_ns;
	} event;
};

/* It also holds what would not fit on the stack, which has 512 bytes for a whole chain of calls. */
struct work {
	struct work_head head;
	__u32 cpu;
	__u32 level;
	__u64 now_ns;	     /* never past control.end_ns */
	__u64 weight;	     /* as in struct control, unless the event is seen in rests too */
	__u64 is_late;	     /* the true time is past it */
	__u64 holds_no_lock; /* see work_begin_in_call() */
	struct spin spin;
	__u64 sample_credit_at_ns;
	__u64 preemption_credit_at_ns[2]; /* by thread_is_blamed() */
	__u64 quickest_yield_ns;	  /* or 0 */
	struct tally tally;		  /* to be added */
	struct tally set_aside;		  /* a hold's, while its parts are added */
	struct wait closed;		  /* to be booked */
	__u64 closed_thread;		  /* whose that is, if it is a goroutine's */
	struct resource resource;	  /* to be waited for */
	struct thread_snapshot snapshot;
	__u64 kernel_words[KERNEL_WORDS]; /* the top of a sleeping task's stack */

	/* The unwinder's. */
	__u64 salted_image;
	__u64 hash;
	struct cursor cursor;
	__u64 is_stack_borrowed; /* the last user stack is that of an earlier copy */
	__u32 leaf_flags;
	__u32 buffer_bytes;
	__u64 reach_bytes; /* of each read */
	__u64 buffer_address;
	struct user_buffer spare_buffer;
	struct stack_record stack;
	struct script_record scripted;

	/* Of the current task's virtual machine: see vm.h. */
	struct vm_layout vm;
	__u64 vm_state;
	__u64 has_sought_vm; /* so those two are set */
	__u64 script_mark;   /* 0 until it is asked for */
	struct cpython_cursor script_cursor;
	struct awaited awaited;

	struct storm storms[STORMS];
	struct depth_total totals[DEPTH_TOTALS];
	struct recent_stacks recent[RECENT_STACKS];
};

_Static_assert(sizeof(struct work) <= WORK_BYTES, "a work area outgrew its place");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, WORK_BYTES);
	__uint(max_entries, WORK_LEVELS); /* for each CPU, and then the spares */
} works __weak SEC(".maps");

static __always_inline struct work *work_at(__u32 cpu, __u32 level)
{
	__u32 index = cpu * WORK_LEVELS + level;

	return bpf_map_lookup_elem(&works, &index);
}

/* Claims a free work area of this CPU. Returns its index, or one that is out of range. */
__u32 work_claim(void);
/*
 * The same for a probe in user code. Any number of those may have been preempted on one CPU, and
 * must not take the areas that its other hooks need. So they get its first area, or a spare.
 */
__u32 work_claim_for_probe(void);

static __always_inline struct work *work_begin(void)
{
	__u32 index = work_claim();

	return bpf_map_lookup_elem(&works, &index);
}

/* At a system call's entry or exit, where the task holds none of the kernel's locks. */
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

static __always_inline __u64 elapsed_ns(__u64 from_ns, __u64 to_ns)
{
	return to_ns > from_ns ? to_ns - from_ns : 0;
}
