/*
 * The scheduler's hooks, which follow each thread's periods off the CPU.
 *
 * sched_switch begins a period as its thread leaves, and takes its stacks. sched_waking notes when
 * the sleep ended, and stands for the release of a lock that has no event for that. The switch back
 * ends the period, which then goes into the thread's history, its usage and its time off the CPU.
 * These hooks also open and close the waits that the hooks of system calls have missed.
 */
#include "bpf/core/meter.h"
#include "bpf/hooks/sched.h"
#include "bpf/stacks/switch_stacks.h"
#include "bpf/threads/usage.h"
#include "bpf/waits/kernel_lock.h"
#include "bpf/waits/sleep.h"
#include "bpf/waits/user_spin.h"
#include "bpf/waits/yield.h"

GLOBAL int sched_note_spinner(struct work *work, struct thread *thread)
{
	if (work && thread)
		user_spin_switch_out(work, bpf_get_current_task_btf(), thread);
	return 0;
}

/*
 * Opens a futex wait whose entry was missed, as when the kernel has skipped both the call's hook
 * and its spare.
 */
GLOBAL int sched_open_missed_wait(struct work *work, struct thread *thread)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct futex_call futex;

	if (!work || !thread || !futex_is_waiting(task, &futex) || futex.flags & WAIT_VECTOR)
		return 0;
	if (config.has_call_events && arch_is_in_32_bit_call(task)) {
		control.has_unseen_calls = true;
		return 0;
	}
	thread->wait.stack = thread->wait.is_stack_exact = 0;
	thread->futex.place = (struct place){ 0 };
	futex_open(work, task, thread, &futex, 0, work->now_ns);
	return 0;
}

/*
 * Ends the futex wait of the current task, which is going to sleep or has exited, if it is no
 * longer in a call that could be that wait.
 */
GLOBAL int sched_end_missed_wait(struct work *work, struct thread *thread)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!work || !thread || work->is_late || wait_kind(thread->wait.flags) != WAIT_KIND_FUTEX ||
	    arch_may_be_wait(arch_call_number(arch_user_registers(task))))
		return 0;
	return futex_end_missed_wait(work, thread);
}

/* Begins a period off the CPU. The task's memory can be read only now, while it is current. */
static __always_inline void switch_out(void *context, struct work *work, struct task_struct *task,
				       struct thread *thread, bool preempted)
{
	enum task_state state = preempted ? TASK_IS_RUNNABLE : thread_state(task);
	struct off_period *off = &thread->off;
	bool is_measured, is_history;

	*off = (struct off_period){ .from_ns = work->now_ns, .state = state };
	thread->off_waker = thread->has_borrowed_stack = 0;
	if (may_sample()) {
		thread->off_site = site_of(task, state == TASK_IS_RUNNABLE);
		thread->is_off_adopted = false;
	}
	if (thread->yield.sp && state != TASK_IS_RUNNABLE)
		yield_end_run(work, thread);
	if (config.kernel_waits && !thread->wait.booked_ns)
		kernel_wait_adopt_spin(work, task, thread);
	if (config.user_waits &&
	    (config.preempts_hooks || (config.has_call_events && config.children)) &&
	    state == TASK_IS_SLEEPING && !thread->wait.booked_ns && !work->is_late &&
	    thread_counts(work, thread))
		sched_open_missed_wait(work, thread);
	if (state == TASK_IS_RUNNABLE)
		off->woken_ns = work->now_ns;
	if (config.user_waits && state == TASK_IS_RUNNABLE && thread->futex.waited_ns &&
	    !thread->wait.booked_ns && !work->is_late && thread_counts(work, thread))
		futex_wait_on_return(work, thread);
	if (thread->wait.booked_ns) {
		thread->wait.has_slept = true;
		if (wait_has(thread->wait.flags, TRAIT_KERNEL))
			thread->wait.site = thread->off_site;
		off->lock = thread->wait.blame_id;
	}
	if (work->is_late)
		return;
	is_measured = config.offcpu && thread_counts(work, thread);
	is_history = config.scheduler && !thread->wait.booked_ns;
	if (is_measured || (is_history && state != TASK_IS_RUNNABLE))
		switch_stacks_take(context, work, task, thread);
	else if (is_history)
		switch_stacks_take_preempted(context, work, task, thread);
	if (is_measured) {
		thread->off_id = thread_id(task);
		arch_store_release(&thread->off_booked_ns, work->now_ns);
	}
	if (!traces_waits() || thread->wait.booked_ns || !thread_counts(work, thread))
		return;
	if (state == TASK_IS_SLEEPING && arch_is_in_timed_sleep(task))
		usage_note_timed_sleep(work, thread);
	if (state == TASK_IS_RUNNABLE && config.user_waits)
		sched_note_spinner(work, thread);
	else if (state != TASK_IS_RUNNABLE && state != TASK_IS_STOPPED)
		sleep_begin(context, work, task, thread, true);
}

/* Ends the period in thread->off. `id` is the thread's, if any sleep can be a wait or end one. */
GLOBAL int sched_end_period(struct work *work, struct thread *thread, __u64 image, __u64 id,
			    __u64 end_ns)
{
	__u64 booked_ns;

	if (!work || !thread)
		return 0;
	if (thread->off.from_ns)
		switch_stacks_settle(work, thread, end_ns);
	booked_ns = config.offcpu ? __sync_lock_test_and_set(&thread->off_booked_ns, 0) : 0;
	if (booked_ns)
		offcpu_book(work, thread, thread->off.stacks, booked_ns, end_ns);
	if (config.scheduler)
		usage_end_period(thread, end_ns);
	if (config.user_waits)
		user_spin_book(work, thread, true, end_ns);
	if (config.preempts_hooks && thread->off.state == TASK_IS_SLEEPING &&
	    thread->wait.booked_ns)
		thread->futex.resumed_ns = end_ns;
	sleep_discount_delay(thread, end_ns);
	if (thread->wait.booked_ns && wait_has(thread->wait.flags, TRAIT_SLEEP))
		sleep_end(work, thread, end_ns);
	else if (config.user_waits && thread->wait.booked_ns && thread->wait.is_returning)
		futex_end_return(work, thread, end_ns);
	else if (thread->is_off_adopted && thread->off.from_ns && !thread->wait.booked_ns)
		sleep_end_adopted(work, thread, end_ns);
	else if (config.asks_of_all_sleeps && thread->off.from_ns && thread->off.is_unclassified)
		sleep_end_unclassified(work, thread, id, end_ns);
	else if (control.has_sleep_places && thread->off.from_ns &&
		 thread->off.state != TASK_IS_RUNNABLE && !thread->wait.booked_ns)
		yield_note_return(thread, image, id, end_ns);
	if (config.scheduler && thread->off.from_ns)
		history_add_period(&thread->history, &thread->off, end_ns);
	thread->off.from_ns = 0;
	return 0;
}

static __always_inline void switch_in(struct work *work, struct task_struct *task,
				      struct thread *thread, __u64 time_ns)
{
	if (config.asks_of_all_sleeps || control.has_sleep_places)
		sched_end_period(work, thread, image_of(task), thread_id(task), time_ns);
	else
		sched_end_period(work, thread, 0, 0, time_ns);
}

/* The kernel may skip a program. The CPU time used since then tells when the task came back. */
static __always_inline __u64 missed_switch_in_ns(const struct work *work,
						 const struct thread *thread, __u64 runtime_ns)
{
	return thread->off.from_ns + elapsed_ns(runtime_ns - thread->off_runtime_ns,
						elapsed_ns(thread->off.from_ns, work->now_ns));
}

static __always_inline int note_switch(__u64 *context)
{
	struct task_struct *leaving = (struct task_struct *)context[1];
	struct task_struct *coming = (struct task_struct *)context[2];
	struct thread *out = thread_find(leaving);
	struct thread *in = thread_find(coming);
	struct work *work;

	if (!out && !in)
		return 0;
	work = work_begin();
	if (!work)
		return 0;
	if (in) {
		if (yield_was_held_back(in) && arch_is_in_yield(coming))
			in->yield.resumed_ns = work->now_ns;
		switch_in(work, coming, in, work->now_ns);
	}
	if (out) {
		__u64 runtime_ns = leaving->se.sum_exec_runtime;

		if (out->off.from_ns)
			switch_in(work, leaving, out, missed_switch_in_ns(work, out, runtime_ns));
		out->off_runtime_ns = runtime_ns;
		out->usage.is_new = false;
		if (config.preempts_hooks && config.user_waits && out->wait.booked_ns &&
		    !(context[0] & 1))
			sched_end_missed_wait(work, out);
		if (!leaving->exit_state)
			switch_out(context, work, leaving, out, context[0] & 1);
		else if (config.scheduler && out->counted)
			usage_send_last(work, out);
	}
	work_end(work);
	return 0;
}

ATOMIC_HOOK("tp_btf/sched_switch", on_switch, HOOK_SWITCH, !control.is_unhooked,
	    note_switch(context))

/* In an interrupt the current task is no waker; user space sees that from the kernel stack. */
static __always_inline void note_waker(void *context, struct thread *thread)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct work *work = work_begin();
	struct holder waker = { 0 };
	struct waker_record *record;
	__u64 id;

	if (!work)
		return;
	waker.thread = thread_id(task);
	waker.stacks.kernel = stacks_kernel(context, work);
	if (thread_find(task))
		waker.stacks.user = stacks_user(work, WORTH_WAIT);
	id = hash_mix(hash_mix(waker.thread, waker.stacks.kernel), waker.stacks.user) | 1;
	record = announce_begin(id, RECORD_WAKER, id, sizeof(*record));
	if (record) {
		record->waker = waker;
		announce_end(id, record, sizeof(*record));
	}
	thread->off_waker = id;
	work_end(work);
}

/* The wakes that end many waits for a kernel lock at once share their stack. */
static __always_inline __u64 waker_kernel_stack(void *context, struct work *work,
						const struct wait *wait)
{
	struct recent_stacks *recent;
	__u64 place;

	if (!wait_has(wait->flags, TRAIT_KERNEL))
		return 0;
	place = hash_mix(wait->lock, context_switch_id(bpf_get_current_task_btf()));
	recent = recent_slot(work, place);
	if (config.exact || work->now_ns >= recent->taken_ns + OWN_STACKS_NS) {
		recent->taken_ns = work->now_ns;
		recent->stacks.kernel = stacks_kernel(context, work);
	}
	return recent->stacks.kernel;
}

/*
 * Returns whether this wake ends a futex wait whose release was not seen. Either the call's hook
 * was skipped, or the waker was preempted after that hook and the waiter came meanwhile.
 */
static __always_inline bool is_unseen_futex_wake(void *context, const struct wait *wait)
{
	const struct lock_state *word = queue_at(wait->slot);

	return config.user_waits && config.preempts_hooks &&
	       wait_kind(wait->flags) == WAIT_KIND_FUTEX && word &&
	       word->released_ns < wait->begin_ns && is_own_wake(context, 0);
}

/* Waking a lock's waiter stands for a release, where that has no event of its own. */
static __always_inline void note_release(void *context, struct task_struct *woken,
					 struct thread *thread)
{
	__u32 flags = thread->wait.flags;
	struct work *work;

	if (woken->pending.signal.sig[0] & SIGKILL_BIT)
		return;
	if (is_unseen_futex_wake(context, &thread->wait)) {
		futex_note_unseen_wake(thread);
		return;
	}
	if (wait_has(flags, TRAIT_SLEEP)
		    ? !is_own_wake(context, flags)
		    : !wait_has(flags, TRAIT_KERNEL) || config.has_release_event)
		return;
	work = work_begin();
	if (!work)
		return;
	if (!wait_has(flags, TRAIT_SLEEP))
		kernel_lock_release(context, work, thread->wait.lock);
	else if (!sleep_is_interrupted(work, thread->cancel_word))
		sleep_release(work, thread, waker_kernel_stack(context, work, &thread->wait));
	work_end(work);
}

static __always_inline int note_waking(__u64 *context)
{
	struct thread *thread = thread_find((struct task_struct *)context[0]);

	if (!thread)
		return 0;
	if (!thread->off.woken_ns) {
		__u64 now_ns = bpf_ktime_get_ns();

		thread->off.woken_ns = now_ns < control.end_ns ? now_ns : control.end_ns;
	}
	if (config.wakers && thread->off_booked_ns)
		note_waker(context, thread);
	if (thread->wait.booked_ns)
		note_release(context, (struct task_struct *)context[0], thread);
	return 0;
}

ATOMIC_HOOK("tp_btf/sched_waking", on_waking, HOOK_WAKING, !control.is_unhooked,
	    note_waking(context))
