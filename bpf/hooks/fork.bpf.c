/*
 * Follows each new thread, and each new program, that the targets include. Its storage is made
 * here, at a fork or an exec, because the hooks of lock events must not allocate. Under a budget,
 * a thread is also in the roster until it exits.
 */
#include "bpf/holds/holdings.h"
#include "bpf/hooks/handover.h"
#include "bpf/waits/runtime.h"

static __always_inline void follow(struct task_struct *task, bool is_new)
{
	struct work *work = work_begin();
	struct roster_entry *entry;
	struct thread *thread;

	if (!work)
		return;
	thread = thread_create(work, task);
	holdings_create(task, true);
	entry = thread ? roster_find(task, thread) : NULL;
	if (entry) {
		roster_describe(entry, task, thread);
		entry->is_server = may_be_server(task);
	}
	/* Before the trace begins, it is only marked for the iterator to seed. */
	if (thread && control.end_ns && !thread->ready && !thread->is_sampled) {
		usage_restart(thread, task, work->now_ns);
		thread->usage.is_new = is_new;
		if (may_sample() && control.is_sampling)
			handover_running(work, thread, entry, 0);
		else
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

SEC("tp_btf/sched_process_exit")
int on_exit_of_thread(__u64 *context)
{
	struct thread *thread = thread_stored(bpf_get_current_task_btf());
	struct roster_entry *entry = thread ? roster_at(thread->roster_place) : NULL;
	struct work *work = entry && thread->is_sampled ? work_begin() : NULL;

	if (!entry)
		return 0;
	if (work && roster_claim(entry)) {
		handover_borrow(work, thread, entry);
		entry->is_sampled = false;
		roster_let_go(entry);
		if (config.scheduler && thread->counted)
			usage_send_last(work, thread);
	}
	if (work)
		work_end(work);
	roster_remove(__sync_lock_test_and_set(&thread->roster_place, 0));
	return 0;
}
