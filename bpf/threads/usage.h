/*
 * Where each thread's time goes. The scheduler's hook writes a thread's sums, or a scan adds the
 * sampler's, and they only grow. User space takes the differences between one reading and the next.
 */
#pragma once

#include "bpf/threads/thread.h"

/* Decides whether the timed sleep for which the current task is leaving the CPU is a pause. */
int usage_note_timed_sleep(struct work *work, struct thread *thread);
/*
 * Adds the period of a thread that gets the CPU. It must come before the thread's wait is closed,
 * as an open wait decides the period's use.
 */
int usage_end_period(struct thread *thread, __u64 end_ns);
/* Fills in all of work->snapshot.usage but `thread`. */
int usage_read(struct work *work, struct thread *thread, __u64 task);
/* Sends the totals of the current task, which has exited. A later scan may no longer find it. */
int usage_send_last(struct work *work, struct thread *thread);
/*
 * Adds the periods since the last call to thread->usage.quota. They are those of the quota that
 * was used up most often meanwhile, or else of the least. A cgroup that the thread has joined
 * since adds none, as the kernel's counts do not say how many came before.
 */
int usage_count_periods(struct thread *thread, __u64 task);

static __always_inline void usage_restart(struct thread *thread, struct task_struct *task,
					  __u64 now_ns)
{
	if (config.scheduler)
		usage_count_periods(thread, address_of(task));
	thread->usage.quota = (struct quota){ 0 };
	__builtin_memset(thread->usage.spent_ns, 0, sizeof(thread->usage.spent_ns));
	thread->usage.is_new = false;
	thread->usage.since_ns = now_ns;
}
