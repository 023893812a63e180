/*
 * Describes a wait for a System V semaphore from the sleeper's struct sem_queue. The lock is one
 * semaphore of one set, in one IPC namespace.
 */
#include "bpf/waits/semaphore.h"

/* Returns what the kernel would add to the semaphore if the process ended now. */
static __always_inline short adjustment_of(struct sem_queue *queue, __u32 number)
{
	struct sem_undo *undo = BPF_CORE_READ(queue, undo);
	struct sem_undo___apart *apart = (void *)undo;
	const short *all = bpf_core_field_exists(apart->semadj)
				   ? BPF_CORE_READ(apart, semadj)
				   : (void *)undo + bpf_core_field_offset(struct sem_undo, semadj);
	short adjustment = 0;

	bpf_probe_read_kernel(&adjustment, sizeof(adjustment), all + number);
	return adjustment;
}

/*
 * Returns the struct pid of the other process that last changed the semaphore, and so took it, if
 * it is a lock. Only the first in the queue links to the semaphore; the rest get a value that is no
 * process's.
 */
static __always_inline __u64 last_taker(struct sem_queue *queue)
{
	struct sem *semaphore = (void *)BPF_CORE_READ(queue, list.prev) -
				bpf_core_field_offset(struct sem, pending_alter);
	struct pid *taker = BPF_CORE_READ(semaphore, sempid);

	return taker == BPF_CORE_READ(queue, pid) ? 0 : (__u64)taker;
}

GLOBAL int semaphore_describe(struct thread *thread, struct resource *resource, __u64 address,
			      __u32 set)
{
	struct sem_queue *queue = (void *)address;
	struct task_struct *task = (void *)BPF_CORE_READ(queue, sleeper);
	struct sembuf *operation = BPF_CORE_READ(queue, blocking);
	__u32 number = BPF_CORE_READ(operation, sem_num);
	__u64 scoped_set = (__u64)BPF_CORE_READ(task, nsproxy, ipc_ns, ns.inum) << 32 | set;
	struct lock_record *record;

	/* To wait for zero and take nothing is to wait at a barrier. */
	if (!thread || !resource || !BPF_CORE_READ(queue, alter))
		return 0;
	resource->lock = hash_mix(hash_mix(HINT_SYSV_SEMAPHORE, scoped_set), number) | 1;
	resource->flags = WAIT_OF(WAIT_KIND_SEMAPHORE);
	if (BPF_CORE_READ(operation, sem_flg) & SEM_UNDO && !adjustment_of(queue, number))
		resource->flags |= WAIT_SEM_UNDO;
	record = announce_begin_lock(resource->lock, HINT_SYSV_SEMAPHORE, scoped_set);
	if (record) {
		record->value = number;
		announce_end_lock(record);
	}
	thread->queued.entry = address;
	thread->queued.behind = last_taker(queue);
	thread->refused_lock = 0;
	return 0;
}
