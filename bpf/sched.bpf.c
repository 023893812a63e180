/* The scheduler: each thread's stretches off the CPU, as time of their own or as its history. */
#include "bpf/kernel_lock.h"
#include "bpf/sched.h"

/* A kernel stack costs several user stacks, so one place keeps the same for this long. */
#define KERNEL_STACK_TRUST_NS 1000000
/* The longest stretch gives way to a shorter one at this fraction of its age. */
#define LONGEST_DECAY 16

static __always_inline __u64 recent_kernel_stack(void *context, struct work *work, __u64 place)
{
	struct recent_stacks *recent = &work->recent[(place >> 32) % RECENT_STACKS];

	if (config.exact || recent->key != place || (__u64)recent->credit_ns < work->now_ns) {
		recent->key = place;
		recent->credit_ns = work->now_ns + KERNEL_STACK_TRUST_NS;
		recent->stacks.kernel = stacks_kernel(context, work);
	}
	return recent->stacks.kernel;
}

/* Only now can the task's memory be read. */
static __always_inline void switch_out(void *context, struct work *work, struct task_struct *task,
				       struct thread *thread, bool preempted)
{
	enum stretch_state state = preempted ? STRETCH_RUNNABLE : thread_state(task);
	struct stretch *off = &thread->off;

	*off = (struct stretch){ .from_ns = work->now_ns, .state = state };
	thread->off_waker = 0;
	if (state == STRETCH_RUNNABLE)
		off->woken_ns = work->now_ns;
	if (thread->wait.booked_ns) {
		thread->wait.slept = true;
		off->lock = thread->wait.lock;
		return;
	}
	if (work->is_late || (config.offcpu && !thread_counts(work, thread)))
		return;
	off->stacks.user = stacks_user(work, WORTH_WAIT);
	if (config.offcpu)
		thread->off_id = thread_id(task);
	/* Where a holder was preempted in the kernel is of no interest. */
	if (config.offcpu || state != STRETCH_RUNNABLE || !off->stacks.user)
		off->stacks.kernel = recent_kernel_stack(
			context, work, hash_mix(off->stacks.user + state, task->pid));
	if (config.offcpu)
		arch_store_release(&thread->off_booked_ns, work->now_ns);
}

static __always_inline void remember(struct thread *thread, __u64 now_ns)
{
	struct stretch *slot = &thread->stretches[thread->stretch_count % STRETCHES];
	struct stretch *longest = &thread->longest;

	if (slot->to_ns - slot->from_ns + (now_ns - longest->to_ns) / LONGEST_DECAY >
	    longest->to_ns - longest->from_ns)
		*longest = *slot;
	*slot = thread->off;
	slot->to_ns = now_ns;
	if (!slot->woken_ns)
		slot->woken_ns = now_ns;
	thread->stretch_count++;
}

static __always_inline void switch_in(struct work *work, struct thread *thread)
{
	if (config.offcpu) {
		__u64 booked_ns = __sync_lock_test_and_set(&thread->off_booked_ns, 0);

		if (booked_ns)
			offcpu_book(work, thread, thread->off.stacks, booked_ns);
	} else if (thread->off.from_ns) {
		remember(thread, work->now_ns);
	}
	thread->off.from_ns = 0;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *context)
{
	struct task_struct *leaving = (struct task_struct *)context[1];
	struct task_struct *coming = (struct task_struct *)context[2];
	struct thread *out = leaving->exit_state ? NULL : thread_find(leaving);
	struct thread *in = thread_find(coming);
	struct work *work;

	if (!out && !in)
		return 0;
	work = work_begin();
	if (!work)
		return 0;
	if (in)
		switch_in(work, in);
	if (out)
		switch_out(context, work, leaving, out, context[0] & 1);
	work_end(work);
	return 0;
}

/* In an interrupt the current task is no waker; user space sees that from the kernel stack. */
static __always_inline void note_waker(void *context, struct thread *thread)
{
	struct waker_record record = { .header.kind = RECORD_WAKER };
	struct work *work = work_begin();
	struct holder *waker = &record.waker;

	if (!work)
		return;
	waker->thread = thread_id(bpf_get_current_task_btf());
	waker->stacks.kernel = stacks_kernel(context, work);
	waker->stacks.user = stacks_user(work, WORTH_WAIT);
	record.header.id =
		hash_mix(hash_mix(waker->thread, waker->stacks.kernel), waker->stacks.user) | 1;
	if (!is_seen(record.header.id) &&
	    !bpf_ringbuf_output(&ring, &record, sizeof(record), ring_lazy_wakeup()))
		mark_seen(record.header.id);
	thread->off_waker = record.header.id;
	work_end(work);
}

SEC("tp_btf/sched_waking")
int on_waking(__u64 *context)
{
	struct thread *thread = thread_find((struct task_struct *)context[0]);
	struct work *work;

	if (!thread)
		return 0;
	if (!thread->off.woken_ns) {
		__u64 now_ns = bpf_ktime_get_ns();

		thread->off.woken_ns = now_ns < control.end_ns ? now_ns : control.end_ns;
	}
	if (config.wakers && thread->off_booked_ns)
		note_waker(context, thread);
	/* Without a tracepoint for releases, waking a lock's waiter stands for one. */
	if (!config.locks || config.has_release_event || !thread->wait.booked_ns ||
	    !(thread->wait.flags & WAIT_KERNEL))
		return 0;
	work = work_begin_alone();
	if (!work)
		return 0;
	kernel_lock_release(context, work, thread->wait.lock);
	work_end(work);
	return 0;
}
