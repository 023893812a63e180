/* Finds the kernel lock that a sleeping task waits for, from its stack, with no tracepoint. */
#pragma once

#include "bpf/waits/kernel_lock.h"

#define IS_MMAP_LOCK (WAIT_OF(1) >> 2)

/*
 * Returns the flags of the lock that a task sleeps on, or 0 if it sleeps on none. They have
 * IS_MMAP_LOCK if its stack has that address. This is the quick half of the function below.
 */
__u32 scan_kernel_stack(struct work *work, __u64 sp, __u64 mmap_lock);

/*
 * Returns the flags of the kernel lock that a task waits for, or 0 if it waits for none. `address`
 * gets the lock's, or 0 if that is not found. `sp` is 0 unless the task sleeps.
 */
__u32 scan_find_kernel_wait(struct work *work, __u64 task_address, __u64 sp, __u64 *address);

static __always_inline __u32 find_kernel_wait(struct work *work, struct task_struct *task,
					      __u64 *address)
{
	*address = 0;
	return scan_find_kernel_wait(work, address_of(task),
				     task->__state ? arch_kernel_sp(task) : 0, address);
}
