/* User locks: a futex wait is a wait, and a wake is a release. */
#include <linux/errno.h>

#include "bpf/futex.h"

/* glibc's and Rust's mutexes sleep on this value: locked, with waiters. */
#define MUTEX_CONTENDED 2

/*
 * Whether a thread that gets the lock after this wait is sure to release it with a wake. Until that
 * wake, more waits from the same place, with no other sleep between, are the same acquisition.
 * Robust mutexes are never private.
 */
static __always_inline bool ends_with_wake(const struct wait *wait)
{
	return wait->futex_value == MUTEX_CONTENDED ||
	       (wait->futex_value & FUTEX_WAITERS && wait->flags & WAIT_SHARED);
}

static __always_inline void begin_wait(struct work *work, struct task_struct *task,
				       struct thread *thread, const struct futex_call *futex)
{
	bool continues = thread->acquiring.address == futex->address &&
			 thread->acquiring.sp == arch_user_sp(task) &&
			 thread->acquiring.sleeps == task->nvcsw;

	thread->wait.earlier_ns = continues ? thread->acquiring.waited_ns : 0;
	if (thread_counts(work, thread) && !work->is_late)
		futex_open(task, thread, futex, work->now_ns);
}

static __always_inline void book_release(struct work *work, struct task_struct *task,
					 struct thread *thread, __u64 lock, struct blame blame)
{
	struct holder holder = { .thread = thread_id(task) };

	holder.stacks = stacks_for(NULL, false, true, work, holder.thread - lock, blame.ns);
	blame_tally(work, lock, &holder, HOLD_RELEASE, blame);
	activity_add_hold(work, thread, blame.since_ns, blame.at_ns);
}

/* The stack can wait until the wake has been made. `thread` is NULL if the task is no target. */
static __always_inline void release(struct work *work, struct task_struct *task,
				    struct thread *thread, const struct futex_call *futex)
{
	__u64 page_key = shared_page_key(task, thread, futex, work->now_ns);
	__u64 lock = futex_id(task, page_key, futex->address);
	struct lock_state *state = blame_state(blame_find(lock));
	struct blame blame;

	if (thread && thread->acquiring.address == futex->address)
		thread->acquiring.address = 0;
	if (!state)
		return;
	state->released_ns = work->now_ns;
	blame = blame_take(state, work->now_ns);
	if (!blame.ns)
		return;
	if (page_key)
		futex_announce(task, lock, true, futex);
	/* A long wait names its holder as it ends, which may be before this call returns. */
	if (thread && !blame_is_slow(blame)) {
		thread->release.lock = lock;
		thread->release.blame_ns = blame.ns;
		thread->release.since_ns = blame.since_ns;
		thread->release.at_ns = blame.at_ns;
	} else {
		book_release(work, task, thread, lock, blame);
	}
}

static __always_inline int enter_call(void)
{
	struct futex_call futex;
	struct task_struct *task;
	enum futex_action action;
	struct thread *thread;
	struct work *work;

	task = bpf_get_current_task_btf();
	thread = thread_find(task);
	if (!thread && !control.has_shared_waiters)
		return 0;
	action = futex_decode(task, &futex);
	/* Any process may hold a lock in shared memory. */
	if (!action || (!thread && (action != ACTION_RELEASE || !(futex.flags & WAIT_SHARED))))
		return 0;
	work = work_begin_in_call();
	if (!work)
		return 0;
	/* No wait outlasts a system call, so the end of this one was missed. */
	if (thread && thread->wait.booked_ns && wait_close(&thread->wait, thread->wait.begin_ns))
		work->head.lost.events++;
	if (action == ACTION_RELEASE)
		release(work, task, thread, &futex);
	else if (thread)
		begin_wait(work, task, thread, &futex);
	work_end(work);
	return 0;
}

/* After a release, what accrues until the woken thread is back is no holder's doing. */
static __always_inline __u64 take_wakeup_delay(const struct wait *wait, __u64 now_ns)
{
	struct lock_state *state = blame_state(wait->slot);
	struct blame blame;

	if (!state)
		return 0;
	blame = blame_take(state, now_ns);
	return state->released_ns >= wait->begin_ns ? blame.ns : 0;
}

/* futex_waitv returns which word woke it, and that is the one that it waited for. */
static __always_inline __u64 waking_word(struct task_struct *task, struct thread *thread,
					 __u32 index, __u64 now_ns)
{
	struct futex_call futex = { .address = thread->wait.address };
	struct call call;

	arch_read_call(task, &call);
	read_vector(&call, index, &futex);
	return futex_identify(task, thread, &futex, now_ns);
}

static __always_inline void end_wait(struct work *work, struct task_struct *task,
				     struct thread *thread, long result)
{
	struct wait *wait = &thread->wait;
	enum outcome outcome = result >= 0	   ? OUTCOME_SLEPT
			       : result == -EAGAIN ? OUTCOME_RETRY
						   : OUTCOME_FAILED;
	__u64 wakeup_ns = result >= 0 && !work->is_late ? take_wakeup_delay(wait, work->now_ns) : 0;
	__u64 booked_ns = wait_close(wait, work->now_ns);
	struct holder waiter;
	struct tally *tally;

	if (!booked_ns || (work->is_late && booked_ns >= work->now_ns))
		return;
	if (wait->flags & WAIT_VECTOR && result >= 0)
		wait->lock = waking_word(task, thread, result, work->now_ns);
	waiter.thread = thread_id(task);
	waiter.stacks = stacks_for(NULL, false, true, work, waiter.thread + wait->lock,
				   elapsed_ns(wait->begin_ns, work->now_ns));
	if (wait->slept)
		wait_label_stretches(thread, waiter.stacks);
	tally = wait_tally(work, wait, booked_ns, &waiter, outcome);
	tally->wait.wakeup_ns = wakeup_ns;
	/* A signal does not end an acquisition, but a timeout does. */
	if (ends_with_wake(wait) && result != -ETIMEDOUT) {
		thread->acquiring.address = wait->address;
		thread->acquiring.sp = arch_user_sp(task);
		thread->acquiring.sleeps = task->nvcsw;
		thread->acquiring.waited_ns = tally->wait.longest_ns;
	} else {
		thread->acquiring.address = 0;
	}
	tally_add(work);
}

static __always_inline int exit_call(long result)
{
	struct task_struct *task;
	struct thread *thread;
	struct work *work;

	task = bpf_get_current_task_btf();
	thread = thread_find(task);
	if (!thread || !(thread->wait.booked_ns | thread->release.lock))
		return 0;
	work = work_begin_in_call();
	if (!work)
		return 0;
	if (thread->release.lock) {
		struct blame blame = { thread->release.blame_ns, thread->release.since_ns,
				       thread->release.at_ns };

		book_release(work, task, thread, thread->release.lock, blame);
		thread->release.lock = 0;
	} else if (!(thread->wait.flags & WAIT_KERNEL)) {
		end_wait(work, task, thread, result);
	}
	work_end(work);
	return 0;
}

SEC("tp_btf/sys_enter")
int on_syscall_enter(__u64 *context)
{
	return arch_may_be_futex(context[1]) ? enter_call() : 0;
}

SEC("tp_btf/sys_exit")
int on_syscall_exit(__u64 *context)
{
	return arch_may_be_futex(arch_call_number((struct pt_regs *)context[0]))
		       ? exit_call(context[1])
		       : 0;
}

/* In place of those two, for the events of single calls. 0 would hide the event from perf. */
#define PASS_ON 1

struct exit_event {
	__u64 common;
	__u64 number;
	long result;
};

SEC("tracepoint")
int on_futex_enter(void *context)
{
	enter_call();
	return PASS_ON;
}

SEC("tracepoint")
int on_futex_exit(const struct exit_event *context)
{
	exit_call(context->result);
	return PASS_ON;
}
