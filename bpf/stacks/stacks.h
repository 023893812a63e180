/*
 * Takes the current task's stacks, and gives their ids. An id of 0 means that there is no stack.
 *
 * Each distinct stack is announced once. Unwinding costs more than most short waits, so
 * stacks_for() lets short events at one place share a stack, which is taken anew in proportion to
 * their time. The caller must hold a work area, where the frames and that cache are kept.
 */
#pragma once

#include "bpf/stacks/scripts.h"

/* No wait, and no period off the CPU, of this length is shown with the stack of another. */
#define LONG_PERIOD_NS 10000000

/* This says how much a stack is worth, in case it needs a copy to be sent. */
enum worth {
	WORTH_OWN,    /* it never borrows the copy of another event */
	WORTH_WAIT,   /* it may borrow one while the ring is filling up */
	WORTH_SAMPLE, /* it may borrow one, or get none at all */
};

/*
 * Returns the id of the current task's user stack, or 0 if none could be taken. It sets
 * work->is_stack_borrowed, and work->leaf_flags to the flags of the leaf's rule or to LEAF_UNKNOWN.
 */
__u64 stacks_user(struct work *work, enum worth worth);
#define LEAF_UNKNOWN 0x100

/* Returns the answer that user space has installed under this key, or 0 if there is none. */
__u64 answer_lookup(__u64 key);

/* Returns what user space has said of the waits at this user stack, or all zeros if nothing. */
static __always_inline struct place place_find(__u64 stack)
{
	union {
		__u64 bits;
		struct place place;
	} found = { answer_lookup(place_key(stack)) };

	return found.place;
}

/* Whether this frame is known to be in a user spinlock's loop. */
int stacks_is_spinning(__u64 salted_image, __u64 frame);

/*
 * Returns the id of the kernel stack that a helper has left in work->stack, or 0 if it has failed.
 * `size_bytes` is what the helper returned.
 */
__u64 stacks_announce_kernel(struct work *work, long size_bytes, int is_nap);

#define KERNEL_STACK_BYTES (ABI_MAX_KERNEL_FRAMES * sizeof(__u64))

static __always_inline long stacks_walk_kernel(void *context, struct work *work)
{
	return bpf_get_stack(context, work->stack.frames, KERNEL_STACK_BYTES, 0);
}

static __always_inline __u64 stacks_kernel(void *context, struct work *work)
{
	return stacks_announce_kernel(work, stacks_walk_kernel(context, work), false);
}

static __always_inline bool has_user_stack(struct task_struct *task)
{
	return task->mm && !(task->flags & (PF_KTHREAD | PF_EXITING)) && arch_user_sp(task);
}

/* Returns the bytes from `sp` to just above the outermost frame, or a guess if no end is near. */
static __always_inline __u64 stack_depth_bytes(__u64 sp, __u64 thread_pointer, __u64 first_stack)
{
	const __u64 largest_bytes = 1ULL << 30, guess_bytes = 15ULL * 1024;
	__u64 to_control_block = thread_pointer - sp, to_arguments = first_stack - sp;
	__u64 size_bytes = to_control_block < to_arguments ? to_control_block : to_arguments;

	return size_bytes < largest_bytes ? size_bytes : guess_bytes;
}

static __always_inline __u64 user_stack_end(struct task_struct *task, __u64 sp)
{
	return sp + stack_depth_bytes(sp, arch_thread_pointer(task), task->mm->start_stack);
}

/*
 * A *site* is a hash of a sleeper's instruction and the depth of its stack. It needs only the
 * registers, so the sampler can tell it too, and it is the same in all threads that sleep there.
 * Several stacks may have one site. A thread can be preempted at any instruction, so then only the
 * depth counts.
 */
static __always_inline __u32 site_at(struct cursor cursor, bool is_preempted, __u64 thread_pointer,
				     __u64 first_stack)
{
	return hash_mix(hash_mix(1, is_preempted ? 0 : cursor.frame),
			stack_depth_bytes(cursor.sp, thread_pointer, first_stack)) >>
		       32 |
	       1;
}

#define KERNEL_THREAD_SITE 2

static __always_inline __u32 site_of(struct task_struct *task, bool is_preempted)
{
	if (!may_sample())
		return 0;
	if (task->flags & PF_KTHREAD)
		return KERNEL_THREAD_SITE;
	return site_at(arch_user_cursor(task), is_preempted, arch_thread_pointer(task),
		       task->mm->start_stack);
}

/*
 * Returns whether one more event is allowed now. One is earned in each `gap_ns`, and up to `most`
 * can be saved up. `next_ns` keeps the state.
 */
static __always_inline bool rate_limit(__u64 *next_ns, __u64 now_ns, __u64 gap_ns, __u64 most)
{
	__u64 earliest_ns = elapsed_ns((most - 1) * gap_ns, now_ns);

	if (*next_ns > now_ns)
		return false;
	*next_ns = (*next_ns < earliest_ns ? earliest_ns : *next_ns) + gap_ns;
	return true;
}

/* Events from one place share stacks, which are taken anew each time this much has been booked. */
#define SHARED_STACKS_NS 200000
/* That amount grows with the time booked at the place, to one part in so many of it. */
#define SHARED_STACKS_PARTS 2048
#define SHARED_STACKS_MOST_NS 4000000
/* An event that would take a quarter of the amount has stacks of its own. */
#define OWN_STACKS_NS (SHARED_STACKS_NS / 4)
#define ALWAYS_OWN_NS (SHARED_STACKS_MOST_NS / 4)

/* User space forgets a stack that nothing has been booked to for some ten seconds. */
#define RECENT_PERIOD_TICKS 2048
#define TICK_NS (1ULL << 20)

static __always_inline struct recent_stacks *recent_pair(struct work *work, __u64 key)
{
	return &work->recent[(key >> 32) % (RECENT_STACKS / 2) * 2];
}

/* Returns NULL if the key has no slot. */
static __always_inline struct recent_stacks *recent_find(struct work *work, __u64 key)
{
	struct recent_stacks *pair = recent_pair(work, key);

	return pair[0].key == key ? &pair[0] : pair[1].key == key ? &pair[1] : NULL;
}

/* Returns the key's own slot. A key that has none takes the less recently used of its two. */
static __always_inline struct recent_stacks *recent_slot(struct work *work, __u64 key)
{
	struct recent_stacks *pair = recent_pair(work, key);
	struct recent_stacks *slot = &pair[1];
	__u32 ticks = work->now_ns / TICK_NS;

	if (pair[0].key == key ||
	    (pair[1].key != key && ticks - pair[0].used_ticks > ticks - pair[1].used_ticks))
		slot = &pair[0];
	if (slot->key != key)
		*slot = (struct recent_stacks){ .key = key };
	if (slot->used_ticks / RECENT_PERIOD_TICKS != ticks / RECENT_PERIOD_TICKS)
		slot->taken_ns = 0;
	slot->used_ticks = ticks;
	return slot;
}

/*
 * Returns how much time one stack may stand for, from the total that has been booked at this stack
 * pointer. That total is of all locks, and the pointer also tells threads apart.
 */
static __always_inline __u64 shared_stacks_ns(struct work *work, __u64 sp, __u64 time_ns)
{
	__u64 hash = hash_mix(0, sp), part_ns;
	struct depth_total *total;

	/* Else the compiler moves the hash's xor after the mask, and Linux 6.1 loses the bounds. */
	barrier_var(hash);
	total = &work->totals[(hash >> 32) % DEPTH_TOTALS];
	/* A rare place must not wipe out a busy one's total. */
	if (total->sp != sp && total->ns > time_ns) {
		total->ns -= time_ns;
		return SHARED_STACKS_NS;
	}
	total->ns = total->sp == sp ? total->ns + time_ns : time_ns;
	total->sp = sp;
	part_ns = total->ns / SHARED_STACKS_PARTS;
	if (part_ns < SHARED_STACKS_NS)
		return SHARED_STACKS_NS;
	return part_ns < SHARED_STACKS_MOST_NS ? part_ns : SHARED_STACKS_MOST_NS;
}

/*
 * Returns the stacks to book `time_ns` to. The event that uses up the credit gives the next stacks,
 * so the chance of being sampled is proportional to time, and the shares stay unbiased.
 */
static __always_inline struct stacks stacks_for(void *context, bool kernel, bool user,
						struct work *work, __u64 place, __u64 time_ns)
{
	__u64 sp = arch_user_sp(bpf_get_current_task_btf());
	__u64 key = hash_mix(place + (user ? vm_mark(work) : 0), sp);
	struct recent_stacks *recent = recent_slot(work, key);
	bool may_share = !config.exact && time_ns < ALWAYS_OWN_NS &&
			 !(config.long_waits && time_ns >= control.long_wait_ns);
	struct stacks stacks = { 0 };
	__u64 shared_ns = 0;

	if (may_share) {
		shared_ns = shared_stacks_ns(work, sp + kernel, time_ns);
		may_share = time_ns < shared_ns / 4;
	}
	if (may_share) {
		recent->credit_ns -= time_ns;
		if (recent->credit_ns > 0)
			return recent->stacks;
	}
	if (kernel)
		stacks.kernel = stacks_kernel(context, work);
	if (user)
		stacks.user = stacks_user(work, time_ns < LONG_PERIOD_NS ? WORTH_WAIT : WORTH_OWN);
	if (may_share) {
		recent->credit_ns += shared_ns;
		recent->stacks = stacks;
	}
	return stacks;
}

/* This is stacks_for() for a user stack alone. */
__u64 stacks_user_for(struct work *work, __u64 place, __u64 time_ns);

/*
 * Returns the stack for a wait that cannot take one as it ends. A long wait gets 0 if its stack is
 * only a guess, since no stack is better than a wrong one.
 */
static __always_inline __u64 stacks_trusted(const struct wait *wait, __u64 time_ns)
{
	return wait->is_stack_exact || elapsed_ns(wait->begin_ns, time_ns) < LONG_PERIOD_NS
		       ? wait->stack
		       : 0;
}

/*
 * The scheduler's hook takes no stacks inside a wait, so the wait's periods off the CPU get those
 * of its end.
 */
static __always_inline void stacks_give_to_periods(struct thread *thread, struct stacks stacks)
{
	for (__u32 back = 1; back <= PERIODS; back++) {
		struct off_period *period = history_period(&thread->history, back);

		if (period->from_ns < thread->wait.begin_ns)
			break;
		period->stacks = stacks;
	}
}
