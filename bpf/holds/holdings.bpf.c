/*
 * Begins, ends and books timed holds. A hold is booked at its release, at its thread's exit, and in
 * parts by a task iterator at each slice's end. The iterator may race with the release, so each
 * takes its part by changing `booked_ns` atomically, as with a wait.
 */
#include "bpf/holds/holdings.h"

#include "bpf/waits/kernel_lock.h"

#define SIGNAL_GROUP_EXIT 0x4

GLOBAL __u32 holdings_find(struct holdings *all, __u64 address)
{
#pragma clang loop unroll(disable)
	for (__u32 i = 0; all && i < HELD_MOST && is_below(i, all->used); i++) {
		const struct held *held = held_at(all, i);

		if (held->booked_ns && held->address == address)
			return i;
	}
	return HELD_MOST;
}

/*
 * Read holds overlap. Each reader that comes or goes is given the time since the last did so, if
 * the lock had any reader meanwhile. Those times add up to how long it was held.
 */
static __always_inline __u64 cover(__u64 lock, __u64 now_ns, __s64 more_readers)
{
	struct hold_trace *trace = hold_trace_find(lock);
	__u64 since_ns;
	__s64 readers;

	if (!trace)
		return 0;
	since_ns = __sync_lock_test_and_set(&trace->covered_until_ns, now_ns);
	readers = __sync_fetch_and_add(&trace->readers, more_readers);
	if (readers + more_readers < 0)
		trace->readers = 0;
	return readers > 0 ? elapsed_ns(since_ns, now_ns) : 0;
}

GLOBAL int holdings_book(struct work *work, const struct held *held, __u64 from_ns, __u64 thread,
			 enum hold_ending ending)
{
	__u64 end_ns, disowned_ns;
	struct tally *tally;

	if (!work || !held || !config.times_holds)
		return 0;
	disowned_ns = held_disowned_ns(held);
	end_ns = disowned_ns ? disowned_ns : work->now_ns;
	if (disowned_ns || ending == HOLD_RELEASED) {
		ending = HOLD_RELEASED;
		end_ns -= held->type == HELD_KERNEL_MUTEX
				  ? 0
				  : control.probes_in_hold_ns[held->has_slept & 1];
	}
	tally = tally_begin(work, TALLY_TIMED_HOLD, thread, held->lock, held->stacks);
	tally->ns = tally->timed.covered_ns = elapsed_ns(from_ns, end_ns);
	tally->timed.longest_ns = elapsed_ns(held->begin_ns, end_ns);
	if (held->is_read && ending != HOLD_FROM_BEFORE)
		tally->timed.covered_ns = held->covered_ns;
	tally->key.timed = (struct timed_hold_key){ .type = held->type,
						    .is_read = held->is_read,
						    .has_waited = held->has_waited,
						    .ending = ending,
						    .bucket = bucket_of(tally->timed.longest_ns) };
	return tally_add(work, work->now_ns);
}

GLOBAL int holdings_end(struct work *work, struct holdings *all, __u32 index,
			enum hold_ending ending)
{
	struct held *held;
	__u64 booked_ns;

	if (!work || !all)
		return 0;
	held = held_at(all, index);
	booked_ns = __sync_lock_test_and_set(&held->booked_ns, 0);
	if (index + 1 == all->used)
		all->used = index;
	if (!booked_ns)
		return 0;
	if (held->is_read)
		held->covered_ns += cover(held->lock, work->now_ns, -1);
	return holdings_book(work, held, booked_ns, thread_id(bpf_get_current_task_btf()), ending);
}

static __always_inline __u32 find_free_slot(struct holdings *all)
{
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < HELD_MOST; i++)
		if (i >= all->used || !held_at(all, i)->booked_ns)
			return i;
	return HELD_MOST;
}

GLOBAL int holdings_begin(struct work *work, struct holdings *all, const struct held *taken)
{
	struct hold_trace *trace = taken ? hold_trace_slot(taken->lock) : NULL;
	struct held *held;
	__u32 index;

	if (!work || !all || !taken || !trace)
		return 0;
	index = holdings_find(all, taken->address);
	held = held_at(all, index);
	if (index < HELD_MOST && held->type != HELD_KERNEL_MUTEX && !held_disowned_ns(held)) {
		held->depth++;
		return 0;
	}
	if (index < HELD_MOST && held->type == HELD_KERNEL_MUTEX) {
		held->booked_ns = 0;
		work->head.lost.events++;
	} else if (index < HELD_MOST) {
		holdings_end(work, all, index, HOLD_RELEASED);
	}
	if (trace->lock != taken->lock)
		*trace = (struct hold_trace){ .lock = taken->lock };
	trace->has_been_owned |= !taken->is_read;
	index = find_free_slot(all);
	if (index == HELD_MOST) {
		work->head.lost.events++;
		return 0;
	}
	held = held_at(all, index);
	*held = *taken;
	if (held->is_read)
		held->covered_ns = cover(held->lock, work->now_ns, 1);
	if (index >= all->used)
		all->used = index + 1;
	held->begin_ns = bpf_ktime_get_ns();
	arch_store_release(&held->booked_ns, held->begin_ns);
	return 0;
}

/* The thread may release it meanwhile. Whoever moves the mark books the time. */
GLOBAL int holdings_book_open(struct work *work, struct held *held, __u64 task, __u64 thread)
{
	__u64 booked_ns = held ? *(volatile __u64 *)&held->booked_ns : 0;
	bool is_last = control.end_ns <= bpf_ktime_get_ns();
	struct held copy;

	if (!work || !held || !booked_ns)
		return 0;
	arch_order_loads();
	copy = *held;
	/* The kernel may have skipped the hook at its release. */
	if (copy.type == HELD_KERNEL_MUTEX && kernel_lock_owner(copy.address, WAIT_MUTEX) != task)
		return 0;
	if (held_disowned_ns(&copy)
		    ? __sync_val_compare_and_swap(&held->booked_ns, booked_ns, 0) != booked_ns
		    : !advance_mark(&held->booked_ns, booked_ns, work->now_ns))
		return 0;
	copy.covered_ns = copy.is_read ? cover(copy.lock, work->now_ns, 0) : 0;
	return holdings_book(work, &copy, booked_ns, thread, is_last ? HOLD_OPEN : HOLD_PART);
}

/* User space runs this at each slice's end. */
SEC("iter/task")
int on_holdings_scan(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct holdings *all = task ? holdings_of(task) : NULL;
	struct work *work = all && all->used ? work_begin() : NULL;
	__u64 address, thread;

	if (!work)
		return 0;
	address = address_of(task);
	thread = thread_id(task);
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < HELD_MOST && is_below(i, all->used); i++)
		holdings_book_open(work, held_at(all, i), address, thread);
	work_end(work);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_holder_exit(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct holdings *all = holdings_of(task);
	struct work *work = all && all->used ? work_begin() : NULL;
	enum hold_ending ending;

	if (!work)
		return 0;
	ending = task->signal->flags & SIGNAL_GROUP_EXIT ? HOLD_OPEN : HOLD_ORPHANED;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < HELD_MOST && is_below(i, all->used); i++)
		holdings_end(work, all, i, work->is_late ? HOLD_OPEN : ending);
	work_end(work);
	return 0;
}
