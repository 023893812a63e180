/* The hooks of system calls, which pass futex calls and sched_yield on. */
#include "bpf/waits/futex.h"
#include "bpf/core/meter.h"
#include "bpf/waits/yield.h"

static __always_inline int enter_call(enum call_edge mark)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = thread_find(task);
	enum futex_action action;
	struct futex_call futex;
	struct work *work;

	if (thread)
		thread->handled_edge = mark;
	if (!thread && !control.has_shared_waiters)
		return 0;
	if (arch_is_in_yield(task))
		return thread && thread->counted ? yield_enter(thread) : 0;
	action = futex_decode(task, &futex);
	/* Any process may hold a lock in shared memory. */
	if (!action || (!thread && (action != ACTION_RELEASE || !(futex.flags & WAIT_SHARED))))
		return 0;
	work = work_begin_in_call();
	if (!work)
		return 0;
	/* No wait outlasts a system call, so the end of this one was missed. */
	if (thread && thread->wait.booked_ns)
		futex_end_missed_wait(work, thread);
	if (action == ACTION_RELEASE)
		futex_release(work, thread, &futex);
	else
		futex_begin_wait(work, thread, &futex);
	work_end(work);
	return 0;
}

static __always_inline int exit_call(long result, enum call_edge mark)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = thread_find(task);
	struct work *work;

	if (!thread)
		return 0;
	thread->handled_edge = mark;
	if (thread->yield.sp && arch_is_in_yield(task))
		return yield_exit(thread);
	work = thread->wait.booked_ns | thread->release.blame_id ? work_begin_in_call() : NULL;
	if (!work)
		return 0;
	if (thread->release.blame_id) {
		futex_end_release(work, thread);
	} else if (wait_kind(thread->wait.flags) == WAIT_KIND_FUTEX) {
		if (control.has_moves)
			futex_adopt_requeued(work, thread);
		futex_end_wait(work, thread, result);
	}
	work_end(work);
	return 0;
}

/*
 * In Linux 7.3 these hooks can be preempted, and until one goes on, the kernel skips that program
 * for the other threads on its CPU. So each has a spare, which runs after it and takes the events
 * that it did not get.
 */
static __always_inline bool first_hook_was_skipped(enum call_edge edge)
{
	struct thread *thread = thread_find(bpf_get_current_task_btf());
	bool was_skipped = thread && thread->handled_edge != edge;

	if (thread)
		thread->handled_edge = EDGE_NONE;
	return was_skipped;
}

static __always_inline int spare_enter_call(void)
{
	return first_hook_was_skipped(EDGE_ENTRY) ? enter_call(EDGE_NONE) : 0;
}

static __always_inline int spare_exit_call(long result)
{
	return first_hook_was_skipped(EDGE_EXIT) ? exit_call(result, EDGE_NONE) : 0;
}

SEC("tp_btf/sys_enter")
int on_syscall_enter(__u64 *context)
{
	METERED_IF(arch_may_be_wait(context[1]) && !control.is_resting, enter_call(EDGE_ENTRY));
	return 0;
}

SEC("tp_btf/sys_enter")
int on_syscall_enter_spare(__u64 *context)
{
	METERED_IF(arch_may_be_wait(context[1]) && !control.is_resting, spare_enter_call());
	return 0;
}

static __always_inline bool may_end_wait(const __u64 *context)
{
	return arch_may_be_wait(arch_call_number((struct pt_regs *)context[0]));
}

SEC("tp_btf/sys_exit")
int on_syscall_exit(__u64 *context)
{
	METERED_IF(may_end_wait(context) && !control.is_resting, exit_call(context[1], EDGE_EXIT));
	return 0;
}

SEC("tp_btf/sys_exit")
int on_syscall_exit_spare(__u64 *context)
{
	METERED_IF(may_end_wait(context) && !control.is_resting, spare_exit_call(context[1]));
	return 0;
}

/* In place of those, for the events of single calls. 0 would hide the event from perf. */
#define PASS_ON 1

struct exit_event {
	__u64 common;
	__u64 number;
	long result;
};

SEC("tracepoint")
int on_futex_enter(void *context)
{
	METERED(enter_call(EDGE_ENTRY));
	return PASS_ON;
}

SEC("tracepoint")
int on_futex_enter_spare(void *context)
{
	METERED(spare_enter_call());
	return PASS_ON;
}

SEC("tracepoint")
int on_futex_exit(const struct exit_event *context)
{
	METERED(exit_call(context->result, EDGE_EXIT));
	return PASS_ON;
}

SEC("tracepoint")
int on_futex_exit_spare(const struct exit_event *context)
{
	METERED(spare_exit_call(context->result));
	return PASS_ON;
}
