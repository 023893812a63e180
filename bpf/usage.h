/*
 * Where each thread's time goes. Only the scheduler's hook writes a thread's sums, and they only
 * grow. User space takes the differences between one reading and the next.
 */
#pragma once

#include "bpf/thread.h"

/* For the current task, which is leaving the CPU for a timed sleep. */
int usage_note_timed_sleep(struct work *work, struct thread *thread);
/* For a thread that gets the CPU, before its wait is closed. */
int usage_end_stretch(struct thread *thread, __u64 end_ns);
/* Fills in all of work->snapshot.usage but `thread`. */
int usage_read(struct work *work, struct thread *thread, __u64 task);
/* For the current task, which has exited. A later scan may no longer find it. */
int usage_send_last(struct work *work, struct thread *thread);
/* With the kernel's own counts, which go back to the making of the cgroup. */
int usage_read_quota(struct quota *quota, __u64 task);

static __always_inline void usage_restart(struct thread *thread, struct task_struct *task,
					  __u64 now_ns)
{
	usage_read_quota(&thread->usage.first_quota, address_of(task));
	__builtin_memset(thread->usage.spent_ns, 0, sizeof(thread->usage.spent_ns));
	thread->usage.is_new = false;
	thread->usage.since_ns = now_ns;
}
