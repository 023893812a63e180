/*
 * Lists the processes whose mmap_lock is held at this moment, for src/capture/probe_guard.h. It
 * only reads each lock's words, so it never waits, however stuck a process is.
 */
#include "bpf/threads/thread.h"

/* An rwsem's count has a bit for the writer, and counts the readers from bit 8 up. */
#define RWSEM_WRITER_LOCKED 0x1
#define RWSEM_READER_SHIFT 8
/* On PREEMPT_RT, the count of readers has this value if the lock is free. */
#define RT_FREE (1U << 31)
/* That count has this value if a writer has the lock. */
#define RT_WRITER_LOCKED (1U << 30)

/* Returns the address of the writer's task, HELD_BY_READERS, or 0 if the lock is free. */
static __always_inline __u64 holder_of(struct rw_semaphore *lock)
{
	struct rwbase_rt *realtime = (void *)lock;
	__u64 count;

	if (bpf_core_field_exists(lock->count)) {
		count = BPF_CORE_READ(lock, count.counter);
		if (count & RWSEM_WRITER_LOCKED)
			return BPF_CORE_READ(lock, owner.counter) & ~OWNER_FLAGS;
		return count >> RWSEM_READER_SHIFT ? HELD_BY_READERS : 0;
	}
	count = (__u32)BPF_CORE_READ(realtime, readers.counter);
	if (count == RT_WRITER_LOCKED)
		return (__u64)BPF_CORE_READ(realtime, rtmutex.owner) & ~OWNER_FLAGS;
	return count == RT_FREE ? 0 : HELD_BY_READERS;
}

SEC("iter/task")
int on_mmap_lock_scan(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct held_mmap_lock held = { 0 };
	void *mm;

	/* A leader speaks for its threads, unless it has exited before them. */
	if (!task || (task->pid != task->tgid && task->group_leader->mm))
		return 0;
	mm = BPF_CORE_READ(task, mm);
	held.address_space = (__u64)mm;
	held.holder = mm ? holder_of(mm + bpf_core_field_offset(struct mm_struct, mmap_lock)) : 0;
	if (!held.holder)
		return 0;
	held.pid = task_pid(address_of(task));
	BPF_CORE_READ_STR_INTO(&held.comm, task, group_leader, comm);
	bpf_seq_write(context->meta->seq, &held, sizeof(held));
	return 0;
}
