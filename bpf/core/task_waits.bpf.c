/* A set-associative table. Entries are claimed by an atomic swap, and freed by whoever closes. */
#include "bpf/core/task_waits.h"

static __always_inline __u32 first_way(__u64 key)
{
	return (key >> 20) % (TASK_SLOTS / TASK_WAYS) * TASK_WAYS;
}

GLOBAL __u32 task_wait_find(__u64 key)
{
	for (__u32 way = 0; way < TASK_WAYS; way++) {
		const struct task_wait *task = task_wait_at(first_way(key) + way);

		if (task && task->key == key)
			return first_way(key) + way;
	}
	return NO_TASK;
}

GLOBAL int task_wait_close(struct work *work, struct task_wait *task, int was_woken, __u64 time_ns)
{
	if (!work || !task || !wait_close(work, &task->wait, was_woken, time_ns))
		return false;
	work->cut = task->wait;
	work->booking.waiter.thread = task->thread;
	task->waited_ns = task->wait.earlier_ns + elapsed_ns(task->wait.begin_ns, time_ns);
	arch_store_release(&task->is_claimed, false);
	return true;
}

static __always_inline bool claim_entry(struct task_wait *task)
{
	return task && !task->is_claimed && !__sync_val_compare_and_swap(&task->is_claimed, 0, 1);
}

GLOBAL __u32 task_wait_claim(struct work *work, __u64 key)
{
	__u32 own = task_wait_find(key);
	struct task_wait *task = task_wait_at(own);

	if (!work)
		return NO_TASK;
	if (task && task_wait_close(work, task, false, task->wait.begin_ns))
		work->head.lost.events++;
	if (task && claim_entry(task)) {
		task->key = key;
		return own;
	}
	/* A sweep is still closing that entry, which must not be found in place of the new one. */
	if (task)
		__sync_val_compare_and_swap(&task->key, key, 0);
	for (__u32 way = 0; way < TASK_WAYS; way++) {
		__u32 index = first_way(key) + (way + (key >> 40)) % TASK_WAYS;

		task = task_wait_at(index);
		if (task && claim_entry(task)) {
			task->key = key;
			task->waited_ns = 0;
			return index;
		}
	}
	work->head.lost.events++;
	return NO_TASK;
}
