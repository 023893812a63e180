/*
 * CPU samples: what running holders do, and the spinning that no other hook shows.
 *
 * A timer interrupts each busy CPU. The sample's stacks go into the thread's history, where a later
 * release may find them. A sample in a spin loop books one sampling interval of spinning.
 */
#include "bpf/core/meter.h"
#include "bpf/waits/kernel_lock.h"
#include "bpf/waits/ranges.h"
#include "bpf/waits/sighting.h"
#include "bpf/waits/user_spin.h"

/* If nobody has waited for a thread, only one in this many of its samples is kept. */
#define UNBLAMED_SAMPLES 4

static __always_inline void book(struct work *work, enum tally_kind kind, struct task_struct *task,
				 __u64 lock, struct stacks stacks, __u32 flags)
{
	struct tally *tally = tally_begin(work, kind, thread_id(task), lock, stacks);

	tally->key.spin.flags = flags;
	tally->key.spin.is_unhooked = kind == TALLY_SPIN && control.is_unhooked;
	tally->ns = control.sample_period_ns ?: config.sample_period_ns;
	/* A leaf that has no rule yet is seldom a spinlock's. */
	if (tally->key.spin.is_unhooked && (flags || work->leaf_flags & RULE_FLAG_SPIN))
		__sync_fetch_and_add(&sampler_board.spin_ns, tally->ns);
	tally_add(work, work->now_ns);
}

/* A leaf that has no rule yet may be a spinlock too: user space will know. */
static __always_inline void book_user_spin(struct work *work, struct task_struct *task,
					   struct thread *thread, struct stacks stacks)
{
	__u64 lock = stacks.user && work->leaf_flags & (RULE_FLAG_SPIN | LEAF_UNKNOWN)
			     ? user_spin_identify(work, task, thread)
			     : 0;

	if (lock)
		book(work, TALLY_SPIN, task, lock, stacks, 0);
}

static __always_inline void book_kernel_spin(struct work *work, struct task_struct *task,
					     __u64 address, struct stacks stacks)
{
	__u32 flags = range_flags(config.spin_loops, address);

	/* The hooks miss no spinning for a mutex or an rwlock. */
	if (!control.is_unhooked &&
	    (flags & WAIT_MUTEX || (flags & WAIT_SPIN && flags & ~KERNEL_WAIT(WAIT_SPIN))))
		return;
	if (flags && !work->spin.wait.booked_ns && !work->level)
		book(work, TALLY_SPIN, task, 0, stacks, flags);
}

/* Every sample of spinning counts. Others matter only if the thread proves to be a holder. */
static __always_inline bool is_worth_stacks(const struct work *work, struct task_struct *task,
					    struct thread *thread, __u64 address)
{
	bool may_hold = thread->is_sampled ? work->now_ns < long_wait_until_ns
					   : thread_is_blamed(work, thread) ||
						     ++thread->samples_met % UNBLAMED_SAMPLES == 0;

	return config.exact || may_hold || work->now_ns < control.late_loop_ns ||
	       (arch_is_user_address(address) ? stacks_is_spinning(image_of(task) + control.salt,
								   arch_user_cursor(task).frame)
					      : range_flags(config.spin_loops, address));
}

static __always_inline int take_sample(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = thread_stored(task);
	__u64 address = arch_sampled_pc(context);
	bool in_kernel = !arch_is_user_address(address);
	struct stacks stacks = { 0 };
	bool is_time, is_of_locks;
	struct work *work;

	if (!thread || !(thread->ready || thread->is_sampled))
		return 0;
	is_time = config.oncpu && thread->counted && cpu_counts(bpf_get_smp_processor_id());
	is_of_locks = (config.samples || traces_waits()) && !thread->wait.booked_ns;
	if (!is_time && !is_of_locks)
		return 0;
	work = work_begin();
	if (!work)
		return 0;
	if (work->is_late || !(is_time || is_worth_stacks(work, task, thread, address)))
		goto done;
	if (in_kernel)
		stacks.kernel = stacks_kernel(context, work);
	stacks.user = stacks_user(work, WORTH_SAMPLE);
	if (is_time)
		book(work, TALLY_ONCPU, task, 0, stacks, 0);
	if (!is_of_locks)
		goto done;
	if (stacks.user || stacks.kernel)
		thread->history.samples[thread->history.sample_count++ % SAMPLES] =
			(struct sample){ work->now_ns, stacks };
	if (thread_counts(work, thread) && in_kernel)
		book_kernel_spin(work, task, address, stacks);
	else if (thread_counts(work, thread) && config.user_waits)
		book_user_spin(work, task, thread, stacks);
done:
	work_end(work);
	return 0;
}

ATOMIC_HOOK("perf_event", on_sample, HOOK_SAMPLE, true, take_sample(context))
