/*
 * The hooks of system calls, which pass futex calls and sched_yield on to bpf/waits.
 *
 * They come in two sets, of which user space attaches one. The first is on the tracepoints of all
 * calls, and must turn other calls away cheaply. The second is on the trace events of single calls.
 */
#include "bpf/core/meter.h"
#include "bpf/waits/futex.h"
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

HOOK("tp_btf/sys_enter", on_syscall_enter, arch_may_be_wait(context[1]), enter_call(EDGE_ENTRY))
HOOK("tp_btf/sys_enter", on_syscall_enter_spare, arch_may_be_wait(context[1]), spare_enter_call())

static __always_inline bool may_end_wait(const __u64 *context)
{
	return arch_may_be_wait(arch_call_number((struct pt_regs *)context[0]));
}

HOOK("tp_btf/sys_exit", on_syscall_exit, may_end_wait(context), exit_call(context[1], EDGE_EXIT))
HOOK("tp_btf/sys_exit", on_syscall_exit_spare, may_end_wait(context), spare_exit_call(context[1]))

/*
 * This set is attached to the events of single calls, in place of the set above. The third word of
 * an exit's context is the call's result.
 */
HOOK("tracepoint", on_futex_enter, true, enter_call(EDGE_ENTRY))
HOOK("tracepoint", on_futex_enter_spare, true, spare_enter_call())
HOOK("tracepoint", on_futex_exit, true, exit_call(context[2], EDGE_EXIT))
HOOK("tracepoint", on_futex_exit_spare, true, spare_exit_call(context[2]))
