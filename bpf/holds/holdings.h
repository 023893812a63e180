/*
 * The locks that each thread holds, for --holds and --lock-order.
 *
 * Each followed thread has a table of them in task storage, to which only that thread adds. What
 * concerns several threads, such as a release by one that did not take the lock, is kept in a
 * shared table of hold traces.
 */
#pragma once

#include "bpf/core/wait.h"
#include "bpf/stacks/stacks.h"

struct held {
	__u64 booked_ns; /* the hold is booked up to this time; 0 in a free slot */
	__u64 begin_ns;
	__u64 lock;
	__u64 address;
	struct stacks stacks; /* where it was taken */
	__u64 covered_ns;     /* a read hold's share of the time held: see cover() */
	__u32 depth;	      /* how often the thread has taken it again */
	__u8 type;
	__u8 is_read;
	__u8 has_waited;
	__u8 has_slept; /* it slept for the lock, or on a condition variable */
};

struct holdings {
	/* The call that the thread is in, and the hold that it would begin. */
	struct {
		__u64 sp; /* the stack pointer at its entry, or 0 in no call */
		__u64 action;
		struct held held;
	} call;
	struct held kernel_call; /* the hold that a call for a kernel mutex would begin */
	__u64 is_fully_seen;	 /* it began during the trace, so it can hold nothing from before */
	__u64 stray_return_ns;	 /* when a call returned whose entry was not seen, or 0 */
	__u64 used;		 /* the slots from here on are free */
	struct held slots[HELD_MOST];
	struct held from_before;   /* room to book a hold from before the trace */
	struct order_record order; /* room to build a record before it is sent */
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct holdings);
} holdings __weak SEC(".maps");

/* What a lock's holders leave for one another. A lock may lose its place to another. */
struct hold_trace {
	__u64 lock;
	__u64 has_been_owned; /* some thread was seen to take it exclusively */
	__u64 released_ns;
	__u64 disowned_ns; /* when a thread released it that had not taken it */
	__s64 readers;
	__u64 covered_until_ns;
};

ARRAY_MAP(hold_traces, struct hold_trace, HOLD_TRACES);

static __always_inline struct hold_trace *hold_trace_slot(__u64 lock)
{
	__u32 index = (lock >> 24) % HOLD_TRACES;

	return bpf_map_lookup_elem(&hold_traces, &index);
}

/* Returns NULL if the lock has no trace, or has lost its place to another. */
static __always_inline struct hold_trace *hold_trace_find(__u64 lock)
{
	struct hold_trace *trace = hold_trace_slot(lock);

	return trace && trace->lock == lock ? trace : NULL;
}

static __always_inline struct holdings *holdings_of(struct task_struct *task)
{
	return bpf_task_storage_get(&holdings, task, NULL, 0);
}

/* This allocates, as thread_create() does. A new program holds nothing. */
static __always_inline void holdings_create(struct task_struct *task, bool is_new)
{
	struct holdings *created;

	if (!config.follows_holds)
		return;
	created = bpf_task_storage_get(&holdings, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!created || !holdings_of(task) || !is_new)
		return;
	created->is_fully_seen = control.end_ns != 0;
	created->used = created->call.sp = 0;
}

static __always_inline struct held *held_at(struct holdings *all, __u64 index)
{
	barrier_var(index);
	return &all->slots[index % HELD_MOST];
}

/* Returns when another thread released this hold, or 0 if none has. */
static __always_inline __u64 held_disowned_ns(const struct held *held)
{
	const struct hold_trace *trace = held->is_read ? NULL : hold_trace_find(held->lock);

	return trace && trace->disowned_ns > held->begin_ns ? trace->disowned_ns : 0;
}

/* Returns the slot with the lock at this address, or HELD_MOST if the thread does not hold it. */
__u32 holdings_find(struct holdings *all, __u64 address);
/* These begin and end a hold of the current task. The second also books it. */
int holdings_begin(struct work *work, struct holdings *all, const struct held *taken);
int holdings_end(struct work *work, struct holdings *all, __u32 index, enum hold_ending ending);
/* Books the part of a hold since `from_ns`. */
int holdings_book(struct work *work, const struct held *held, __u64 from_ns, __u64 thread,
		  enum hold_ending ending);
