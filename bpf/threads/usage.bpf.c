/*
 * Adds each period off the CPU to the use that fits it. Running time is not measured, but is what
 * remains of the thread's life. A reading also has the thread's affinity and CPU quota, which bound
 * what it could have done without its waits.
 */
#include "bpf/threads/usage.h"

#include "bpf/threads/user_memory.h"

#define REQUEST_BITS 16
#define REQUEST_MASK ((1ULL << REQUEST_BITS) - 1)
#define MOST_MASK_WORDS (ABI_MAX_CPUS / 64)
#define NO_QUOTA (~0ULL)

/*
 * A sleep is a pause if it repeats one of the thread's last four requests. A thread that keeps to a
 * pace asks for another length, or another deadline, each time.
 */
GLOBAL int usage_note_timed_sleep(struct work *work, struct thread *thread)
{
	struct user_buffer *buffer = work ? user_buffer(work) : NULL;
	__u64 address = arch_sleep_request(bpf_get_current_task_btf());
	__u64 request, known;

	if (!buffer || !thread)
		return 0;
	request = hash_mix(0, user_read_single(buffer, address));
	request = hash_mix(request, user_read_single(buffer, address + sizeof(__u64)));
	request = request >> (64 - REQUEST_BITS) | 1;
	known = thread->usage.requests;
	for (__u32 shift = 0; shift < 64; shift += REQUEST_BITS)
		thread->off.is_pause |= (known >> shift & REQUEST_MASK) == request;
	if (!thread->off.is_pause)
		thread->usage.requests = known << REQUEST_BITS | request;
	return 0;
}

static __always_inline enum use use_of_sleep(const struct thread *thread)
{
	if (thread->off.state == TASK_IS_STOPPED)
		return USE_STOPPED;
	if (thread->wait.booked_ns)
		return USE_WAIT_ASLEEP;
	if (thread->off.state == TASK_IS_IO || thread->off.state == TASK_IS_BLOCKED)
		return USE_IO;
	return thread->off.is_pause ? USE_PAUSE : USE_ASLEEP;
}

/* Adds the thread's present period to the sums. Returns how much of it is I/O. */
static __always_inline __u64 add_period(__u64 *spent_ns, const struct thread *thread, __u64 now_ns)
{
	__u64 from_ns = thread->off.from_ns, woken_ns = thread->off.woken_ns;
	enum use use = use_of_sleep(thread);
	__u64 asleep_ns;

	if (thread->usage.is_new)
		spent_ns[USE_RUNQUEUE] += counted_ns(thread->usage.since_ns, now_ns);
	if (!from_ns)
		return 0;
	if (from_ns < thread->usage.since_ns)
		from_ns = thread->usage.since_ns;
	if (from_ns < thread->hooked_ns)
		from_ns = thread->hooked_ns;
	if (!woken_ns || woken_ns > now_ns)
		woken_ns = now_ns;
	asleep_ns = counted_ns(from_ns, woken_ns);
	spent_ns[use] += asleep_ns;
	spent_ns[use == USE_WAIT_ASLEEP ? USE_WAIT_RUNQUEUE : USE_RUNQUEUE] +=
		counted_ns(woken_ns > from_ns ? woken_ns : from_ns, now_ns);
	return use == USE_IO ? asleep_ns : 0;
}

/* Finds the stack that has most of the thread's I/O, by a majority vote weighted with time. */
static __always_inline void vote_for_io_place(struct thread *thread, __u64 io_ns)
{
	if (thread->usage.io_stacks.user == thread->off.stacks.user) {
		thread->usage.io_lead_ns += io_ns;
	} else if (io_ns < thread->usage.io_lead_ns) {
		thread->usage.io_lead_ns -= io_ns;
		return;
	} else {
		thread->usage.io_lead_ns = io_ns - thread->usage.io_lead_ns;
	}
	thread->usage.io_stacks = thread->off.stacks;
}

GLOBAL int usage_end_period(struct thread *thread, __u64 end_ns)
{
	__u64 io_ns;

	if (!thread)
		return 0;
	io_ns = add_period(thread->usage.spent_ns, thread, end_ns);
	thread->usage.is_new = false;
	if (io_ns)
		vote_for_io_place(thread, io_ns);
	return 0;
}

GLOBAL int usage_read_affinity(struct usage *usage, __u64 task_address)
{
	struct task_struct *task = (struct task_struct *)task_address;
	const __u64 *mask = (void *)task + bpf_core_field_offset(task->cpus_mask);
	__u64 word = 0;

	if (!usage)
		return 0;
	usage->cpus = BPF_CORE_READ(task, nr_cpus_allowed);
	usage->cpu_set = 0;
	for (__u32 i = 0;
	     i < MOST_MASK_WORDS && i * sizeof(word) < bpf_core_field_size(task->cpus_mask); i++) {
		bpf_probe_read_kernel(&word, sizeof(word), mask + i);
		usage->cpu_set = hash_mix(usage->cpu_set, word) >> 32;
	}
	return 0;
}

/* Brings `last` up to date, and makes this group's quota the chosen one if it binds more. */
GLOBAL int usage_read_group(struct quota *chosen, struct quota_counts *last, __u64 group_address)
{
	struct task_group *group = (struct task_group *)group_address;
	__u64 quota_ns = BPF_CORE_READ(group, cfs_bandwidth.quota);
	struct quota quota = { .millicpus = quota_ns * 1000 /
					    (__u64)BPF_CORE_READ(group, cfs_bandwidth.period) };
	struct quota_counts now = { hash_mix(0, group_address) >> 32,
				    BPF_CORE_READ(group, cfs_bandwidth.nr_periods),
				    BPF_CORE_READ(group, cfs_bandwidth.nr_throttled) };

	if (!chosen || !last)
		return 0;
	if (now.group == last->group && now.periods >= last->periods &&
	    now.throttled_periods >= last->throttled_periods) {
		quota.periods = now.periods - last->periods;
		quota.throttled_periods = now.throttled_periods - last->throttled_periods;
	}
	*last = now;
	if (quota_ns == NO_QUOTA || quota.throttled_periods < chosen->throttled_periods)
		return 0;
	if (!chosen->millicpus || quota.throttled_periods > chosen->throttled_periods ||
	    quota.millicpus < chosen->millicpus)
		*chosen = quota;
	return 0;
}

GLOBAL int usage_count_periods(struct thread *thread, __u64 task_address)
{
	struct task_struct *task = (struct task_struct *)task_address;
	struct task_group *group = NULL;
	struct quota chosen = { 0 };

	if (!thread || !bpf_core_field_exists(group->cfs_bandwidth))
		return 0;
	group = BPF_CORE_READ(task, sched_task_group);
#pragma clang loop unroll(disable)
	for (__u32 level = 0; group && level < QUOTA_LEVELS; level++) {
		usage_read_group(&chosen, &thread->usage.groups[level], (__u64)group);
		group = BPF_CORE_READ(group, parent);
	}
	thread->usage.quota.millicpus = chosen.millicpus;
	thread->usage.quota.periods += chosen.periods;
	thread->usage.quota.throttled_periods += chosen.throttled_periods;
	return 0;
}

GLOBAL int usage_read(struct work *work, struct thread *thread, __u64 task_address)
{
	struct task_struct *task = (struct task_struct *)task_address;
	struct usage *usage;
	__u64 end_ns, off_ns = 0;

	if (!work || !thread)
		return 0;
	usage = &work->snapshot.usage;
	end_ns = thread->usage.ended_ns ? thread->usage.ended_ns : work->now_ns;
	usage->task = hash_mix(task_address, thread->usage.since_ns) | 1;
	usage->io_stacks = thread->usage.io_stacks;
	for (__u32 use = 0; use < USE_COUNT; use++)
		usage->spent_ns[use] = thread->usage.spent_ns[use];
	/* If it is on a CPU, the hook was skipped as it came back, or is at work just now. */
	if (!is_on_cpu(task) && !thread->is_sampled &&
	    add_period(usage->spent_ns, thread, end_ns) > thread->usage.io_lead_ns)
		usage->io_stacks =
			(struct stacks){ work->snapshot.user_stack, work->snapshot.kernel_stack };
	for (__u32 use = 0; use < USE_COUNT; use++)
		off_ns += usage->spent_ns[use];
	usage->spent_ns[USE_RUNNING] =
		elapsed_ns(off_ns, counted_ns(thread->usage.since_ns, end_ns));
	usage_count_periods(thread, task_address);
	usage->quota = thread->usage.quota;
	return usage_read_affinity(usage, task_address);
}

GLOBAL int usage_send_last(struct work *work, struct thread *thread)
{
	struct exit_record *record;

	if (!work || !thread || thread->usage.ended_ns)
		return 0;
	thread->usage.ended_ns = work->now_ns;
	usage_read(work, thread, bpf_get_current_task());
	work->snapshot.usage.thread = thread_id(bpf_get_current_task_btf());
	record = ring_reserve(sizeof(*record));
	if (!record) {
		work->head.lost.events++;
		return 0;
	}
	record->header = (struct record_header){ .kind = RECORD_EXIT, .time_ns = work->now_ns };
	record->usage = work->snapshot.usage;
	ring_commit(record, sizeof(*record));
	return 0;
}
