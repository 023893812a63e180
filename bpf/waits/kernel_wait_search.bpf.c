/*
 * Finds a sleeper's lock in two steps. A return address on its stack that lies in a lock's slow
 * path gives the kind of lock. The lock itself is then one that the task points to, or else a word
 * on that stack whose queue of waiters leads back to the task.
 */
#include "bpf/waits/kernel_wait_search.h"

#include "bpf/waits/ranges.h"

/* This many words cover the scheduler's frames, and the return into its caller. */
#define SCANNED_WORDS 48
/* This many also cover the lock function's frame, which holds the task's place in the queue. */
#define SEARCHED_WORDS KERNEL_WORDS
#define SEARCHED_WAITERS 256
/* A mutex's waiter and an rwsem's both have their task here, after the two links. */
#define WAITER_TASK_OFFSET 16

/* Like IS_MMAP_LOCK, this is a bit just below a wait's kind, and none of its flags. */
#define IS_SCHEDULER (WAIT_OF(1) >> 1)

GLOBAL __u32 scan_classify(__u64 word)
{
	word = arch_kernel_return_address(word);
	return range_flags(config.schedulers, word) ? IS_SCHEDULER
						    : range_flags(config.slow_paths, word);
}

/*
 * The kernel's own walk of another task's stack leaves out the lock functions, so this looks for
 * one that has called the scheduler. A function that sleeps on a lock keeps its address in a
 * register, which the scheduler has saved.
 */
GLOBAL __u32 scan_kernel_stack(struct work *work, __u64 sp, __u64 mmap_lock)
{
	__u64 *words;

	if (!work)
		return 0;
	words = work->kernel_words;
	bpf_probe_read_kernel(words, SEARCHED_WORDS * sizeof(__u64), (const void *)sp);
	/*
	 * These two are kept in the work area, so that the verifier does not follow each value that
	 * they can take.
	 */
	work->hash = work->leaf_flags = 0;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < SCANNED_WORDS; i++) {
		__u32 flags = scan_classify(words[i]);

		if (words[i] == mmap_lock)
			work->leaf_flags = IS_MMAP_LOCK;
		if (flags == IS_SCHEDULER)
			work->hash = i + ARCH_SCHEDULER_FRAME_WORDS;
		else if (flags && i < work->hash)
			return flags | work->leaf_flags;
	}
	return 0;
}

/*
 * This is the offset at which a lock points to its first waiter. It is 0 if the lock has no such
 * queue, as on PREEMPT_RT.
 */
#define QUEUE_OFFSET(type)                                                                         \
	(bpf_core_field_exists(type, first_waiter) ? bpf_core_field_offset(type, first_waiter)     \
	 : bpf_core_field_exists(type, wait_list)  ? bpf_core_field_offset(type, wait_list)        \
						   : 0)

/*
 * Whether `lock` is a mutex or an rwsem with the task in its queue. A waiter begins with its link.
 */
GLOBAL int scan_is_queued(__u64 task, __u64 sp, __u64 lock, __u32 flags)
{
	const __u64 frame_bytes = SEARCHED_WORDS * sizeof(__u64);
	__u64 queue =
		flags & WAIT_MUTEX ? QUEUE_OFFSET(struct mutex) : QUEUE_OFFSET(struct rw_semaphore);
	__u64 waiter = lock + queue;

	if (!queue || lock % sizeof(__u64) || lock - sp < frame_bytes)
		return false;
	/* A list's two links both lead to waiters, but only its head is pointed back at. */
	if (!bpf_core_field_exists(struct mutex, first_waiter) &&
	    read_kernel_word(read_kernel_word(waiter) + sizeof(__u64)) != waiter)
		return false;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < SEARCHED_WAITERS; i++) {
		waiter = read_kernel_word(waiter);
		if (!waiter || waiter == lock + queue)
			break;
		if (waiter - sp < frame_bytes)
			return read_kernel_word(waiter + WAITER_TASK_OFFSET) == task;
	}
	return false;
}

/* Returns the lock's address if it is among the words that scan_kernel_stack() has read, else 0. */
GLOBAL __u64 scan_search(struct work *work, __u64 task, __u64 sp, __u32 flags)
{
#pragma clang loop unroll(disable)
	for (__u32 i = 0; work && i < SEARCHED_WORDS; i++)
		if (scan_is_queued(task, sp, work->kernel_words[i], flags))
			return work->kernel_words[i];
	return 0;
}

GLOBAL __u32 scan_find_kernel_wait(struct work *work, __u64 task_address, __u64 sp, __u64 *address)
{
	struct task_struct *task = (struct task_struct *)task_address;
	__u64 mmap_lock =
		(__u64)BPF_CORE_READ(task, mm) + bpf_core_field_offset(struct mm_struct, mmap_lock);
	__u32 flags = sp ? scan_kernel_stack(work, sp, mmap_lock) : 0;

	if (!address)
		return 0;
	*address = bpf_core_field_exists(task->pi_blocked_on)
			   ? (__u64)BPF_CORE_READ(task, pi_blocked_on, lock)
			   : 0;
	if (*address)
		return KERNEL_WAIT(WAIT_RT);
	if (flags & WAIT_MUTEX && bpf_core_field_exists(task->blocked_on))
		*address = (__u64)BPF_CORE_READ(task, blocked_on);
	if (!*address && flags & (WAIT_MUTEX | WAIT_READ | WAIT_WRITE))
		*address = scan_search(work, task_address, sp, flags);
	if (!*address && flags & IS_MMAP_LOCK && flags & (WAIT_READ | WAIT_WRITE))
		*address = mmap_lock;
	return flags & ~IS_MMAP_LOCK;
}
