/*
 * A task that sleeps in one of the kernel's queues keeps its entry on its own stack. That leads to
 * all that the kernel knows of the wait, for any task, and with no read of its user memory.
 */
#pragma once

#include "bpf/arch/file_types.h"
#include "bpf/threads/thread.h"

/*
 * Returns the address of the list link of an entry that points to `task` and is in a list now, or 0
 * if there is none. `link_offset` leads from that pointer to the link.
 */
__u64 queue_entry_find(struct work *work, __u64 task, __u64 stack_top, __s64 link_offset);

static __always_inline __u64 link_next(__u64 link)
{
	return (__u64)BPF_CORE_READ((struct list_head *)link, next);
}

static __always_inline __u64 link_previous(__u64 link)
{
	return (__u64)BPF_CORE_READ((struct list_head *)link, prev);
}

static __always_inline __u64 queue_entry_of(struct work *work, struct task_struct *task,
					    __s64 link_offset)
{
	return queue_entry_find(work, address_of(task), address_of(arch_user_registers(task)),
				link_offset);
}
