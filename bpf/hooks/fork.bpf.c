/*
 * Follows each new thread, and each new program, that the targets include. Its storage is made
 * here, at a fork or an exec, because the hooks of lock events must not allocate.
 */
#include "bpf/holds/holdings.h"
#include "bpf/threads/usage.h"

static __always_inline void follow(struct task_struct *task, bool is_new)
{
	struct work *work = work_begin();
	struct thread *thread;

	if (!work)
		return;
	thread = thread_create(work, task);
	holdings_create(task, true);
	/* Before the trace begins, and in a rest, it is only marked for the iterator to seed. */
	if (thread && control.end_ns && !control.is_resting && !thread->ready &&
	    !thread->has_rested) {
		usage_restart(thread, task, work->now_ns);
		thread->usage.is_new = is_new;
		thread->ready = true;
	}
	work_end(work);
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *context)
{
	struct task_struct *parent = (struct task_struct *)context[0];
	struct task_struct *child = (struct task_struct *)context[1];

	/* An orphan's ancestry no longer shows where it came from, but it is followed already. */
	if (((config.command_pid || config.children) && thread_stored(parent)) ||
	    task_is_target(address_of(child)))
		follow(child, true);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *context)
{
	struct task_struct *task = (struct task_struct *)context[0];

	if (thread_stored(task) || task_is_target(address_of(task)) ||
	    (config.command_pid && task_pid(address_of(task)) == config.command_pid))
		follow(task, false);
	return 0;
}
