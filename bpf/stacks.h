/* Takes the current task's stacks, and gives their ids. */
#pragma once

#include "bpf/thread.h"

/* How much a stack is worth, should it need a copy. */
enum worth {
	WORTH_WAIT,
	WORTH_SAMPLE,
};

/* Leaves the flags of the leaf's rule in the work area, or LEAF_UNKNOWN. 0 if it has no stack. */
__u64 stacks_user(struct work *work, enum worth worth);
#define LEAF_UNKNOWN 0x100

/* For the frames that a helper has left in work->stack; `size_bytes` is what it returned. */
__u64 stacks_announce_kernel(struct work *work, long size_bytes);

#define KERNEL_STACK_BYTES (ABI_MAX_KERNEL_FRAMES * sizeof(__u64))

static __always_inline __u64 stacks_kernel(void *context, struct work *work)
{
	return stacks_announce_kernel(
		work, bpf_get_stack(context, work->stack.frames, KERNEL_STACK_BYTES, 0));
}

static __always_inline bool has_user_stack(struct task_struct *task)
{
	return task->mm && !(task->flags & (PF_KTHREAD | PF_EXITING)) && arch_user_sp(task);
}

/* An address above the stack's outermost frame, or a guess. */
static __always_inline __u64 user_stack_end(struct task_struct *task, __u64 sp)
{
	const __u64 largest_bytes = 1ULL << 30, guess_bytes = 15ULL * 1024;
	__u64 to_control_block = arch_thread_pointer(task) - sp;
	__u64 to_arguments = task->mm->start_stack - sp;
	__u64 size_bytes = to_control_block < to_arguments ? to_control_block : to_arguments;

	return sp + (size_bytes < largest_bytes ? size_bytes : guess_bytes);
}

/* An event that is at least this long always has its own stacks. */
#define OWN_STACKS_NS 50000
/* Shorter ones from one place share stacks, which are taken anew each time this much has passed. */
#define SHARED_STACKS_NS 200000

/*
 * The stacks to book `time_ns` to. The event that uses up the credit gives the next stacks, so the
 * chance of being sampled is proportional to time, and the shares stay unbiased.
 */
static __always_inline struct stacks stacks_for(void *context, bool kernel, bool user,
						struct work *work, __u64 place, __u64 time_ns)
{
	__u64 key = hash_mix(place, arch_user_sp(bpf_get_current_task_btf()));
	struct recent_stacks *recent = &work->recent[(key >> 32) % RECENT_STACKS];
	bool is_short = !config.exact && time_ns < OWN_STACKS_NS;
	struct stacks stacks = { 0 };

	if (is_short && recent->key == key) {
		recent->credit_ns -= time_ns;
		if (recent->credit_ns > 0)
			return recent->stacks;
	}
	if (kernel)
		stacks.kernel = stacks_kernel(context, work);
	if (user)
		stacks.user = stacks_user(work, WORTH_WAIT);
	if (is_short) {
		recent->credit_ns = SHARED_STACKS_NS + (recent->key == key ? recent->credit_ns : 0);
		recent->key = key;
		recent->stacks = stacks;
	}
	return stacks;
}
