/* CPU samples: what running holders do, and the spinning that no other hook shows. */
#include "bpf/futex.h"
#include "bpf/ranges.h"

static __always_inline void book(struct work *work, enum tally_kind kind, struct task_struct *task,
				 __u64 lock, struct stacks stacks, __u32 flags)
{
	struct tally *tally = tally_begin(work, kind, thread_id(task), lock, stacks);

	tally->key.flags = flags;
	tally->ns = config.sample_period_ns;
	tally_add(work);
}

/* A leaf that has no rule yet may be a spinlock too: user space will know. */
static __always_inline void book_user_spin(struct work *work, struct task_struct *task,
					   struct thread *thread, struct stacks stacks)
{
	struct futex_call word = { .address = arch_first_argument(task), .flags = WAIT_SHARED };
	__u64 page_key, lock;

	if (!stacks.user || !(work->leaf_flags & (RULE_FLAG_SPIN | LEAF_UNKNOWN)) ||
	    !arch_is_user_address(word.address))
		return;
	page_key = shared_page_key(task, thread, &word, work->now_ns);
	lock = futex_id(task, page_key, word.address);
	futex_announce(task, lock, page_key, &word);
	book(work, TALLY_SPIN, task, lock, stacks, 0);
}

static __always_inline void book_kernel_spin(struct work *work, struct task_struct *task,
					     __u64 address, struct stacks stacks)
{
	__u32 flags = range_flags(config.spin_loops, address);
	const struct work *first = work_at(work->cpu, 0);

	if (flags && first && !first->spin.address && !work->level)
		book(work, TALLY_SPIN, task, 0, stacks, flags);
}

SEC("perf_event")
int on_sample(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = thread_find(task);
	__u64 address = arch_sampled_pc(context);
	bool in_kernel = !arch_is_user_address(address);
	struct stacks stacks = { 0 };
	struct work *work;

	if (!thread || thread->wait.booked_ns || (config.oncpu && !thread->counted))
		return 0;
	work = work_begin();
	if (!work)
		return 0;
	if (work->is_late || (config.oncpu && !cpu_counts(work->cpu)))
		goto done;
	if (in_kernel)
		stacks.kernel = stacks_kernel(context, work);
	stacks.user = stacks_user(work, WORTH_SAMPLE);
	if (config.oncpu) {
		book(work, TALLY_ONCPU, task, 0, stacks, 0);
		goto done;
	}
	if (stacks.user || stacks.kernel)
		thread->samples[thread->sample_count++ % SAMPLES] =
			(struct sample){ work->now_ns, stacks };
	if (thread_counts(work, thread) && in_kernel)
		book_kernel_spin(work, task, address, stacks);
	else if (thread_counts(work, thread))
		book_user_spin(work, task, thread, stacks);
done:
	work_end(work);
	return 0;
}
