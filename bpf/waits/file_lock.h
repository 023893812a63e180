/*
 * flock, POSIX and OFD locks, and those who sleep in the kernel for them. All of a file's locks of
 * one type are one row, but each range that is asked for is a queue of its own.
 *
 * The kernel's lists are read without their locks, so each walk is bounded, and may find nothing.
 */
#pragma once

#include "bpf/waits/queue_entry.h"

#define LOCK_HAS_CORE bpf_core_type_exists(struct file_lock_core)

/* These take the address of a struct file_lock: one that is held, or a request. */
#define LOCK_READ(lock, field)                                                                     \
	(LOCK_HAS_CORE ? (__u64)BPF_CORE_READ((struct file_lock *)(lock), c.flc_##field)           \
		       : (__u64)BPF_CORE_READ((struct file_lock___flat *)(lock), fl_##field))
#define LOCK_OFFSET(field)                                                                         \
	(LOCK_HAS_CORE ? bpf_core_field_offset(struct file_lock, c.flc_##field)                    \
		       : bpf_core_field_offset(struct file_lock___flat, fl_##field))

static __always_inline __u64 lock_first_byte(__u64 lock)
{
	return BPF_CORE_READ((struct file_lock *)lock, fl_start);
}

static __always_inline __u64 lock_last_byte(__u64 lock)
{
	return BPF_CORE_READ((struct file_lock *)lock, fl_end);
}

static __always_inline bool lock_covers(__u64 lock, __u64 byte)
{
	return lock_first_byte(lock) <= byte && byte <= lock_last_byte(lock);
}

/* Returns the first byte that two overlapping locks share. */
static __always_inline __u64 lock_contested_byte(__u64 one, __u64 other)
{
	__u64 first = lock_first_byte(one), second = lock_first_byte(other);

	return first > second ? first : second;
}

static __always_inline struct inode *lock_inode(__u64 lock)
{
	struct file *file = (void *)LOCK_READ(lock, file);

	return BPF_CORE_READ(file, f_inode);
}

static __always_inline enum lock_hint lock_hint(__u64 lock)
{
	__u32 flags = LOCK_READ(lock, flags);

	return flags & FL_FLOCK ? HINT_FLOCK : flags & FL_OFDLCK ? HINT_OFD_LOCK : HINT_POSIX_LOCK;
}

/* Returns the head of the list of the inode's held locks, or 0 if it has no such list. */
static __always_inline __u64 held_locks(struct inode *inode, bool are_flocks)
{
	__u64 context = (__u64)BPF_CORE_READ(inode, i_flctx);

	if (!context)
		return 0;
	return context + (are_flocks ? bpf_core_field_offset(struct file_lock_context, flc_flock)
				     : bpf_core_field_offset(struct file_lock_context, flc_posix));
}

/*
 * Returns what a request is queued behind, or 0 if it is not queued. That may be another request,
 * which holds nothing.
 */
static __always_inline __u64 lock_blocker(__u64 request)
{
	__u64 blocker = LOCK_READ(request, blocker);

	return blocker && LOCK_HAS_CORE ? blocker - bpf_core_field_offset(struct file_lock, c)
					: blocker;
}

static __always_inline bool lock_is_queued(__u64 request)
{
	__u64 link = request + LOCK_OFFSET(blocked_member);

	return link_next(link) != link;
}

/* Returns the held lock at the head of a request's line of waiters, or 0 if none is found. */
__u64 file_lock_holding_up(__u64 request);
/* Returns the id of the row for this struct file and enum lock_hint, and announces it if new. */
__u64 file_lock_announce(__u64 file, __u32 hint);
/* Fills in `resource` from the thread's queued request, and keeps that request for its waker. */
int file_lock_describe(struct thread *thread, struct resource *resource, __u64 request);

/*
 * Finds what a task in flock() or fcntl() waits for. It leaves `resource` alone unless the task is
 * queued for a lock.
 */
static __always_inline void file_lock_identify(struct work *work, struct task_struct *task,
					       struct thread *thread, struct resource *resource)
{
	__u64 link =
		queue_entry_of(work, task,
			       (__s64)bpf_core_field_offset(struct wait_queue_entry, entry) -
				       bpf_core_field_offset(struct wait_queue_entry, private));
	__u64 request = link_next(link) - LOCK_OFFSET(wait.head);

	/* A network file system has queues of its own. */
	if (link && LOCK_READ(request, pid) == (__u64)task->tgid && lock_blocker(request))
		file_lock_describe(thread, resource, request);
}

/*
 * Whether `sleeper` is being woken by a release. A signal leaves it queued. And a waiter that gives
 * up, or must sleep again, wakes those behind it; had it got the lock, they would have been moved
 * behind that. The kernel clears the blocker only after the wake.
 */
static __always_inline bool file_lock_is_released(const struct thread *sleeper)
{
	__u64 request = sleeper->queued.entry;

	return !lock_is_queued(request) && lock_blocker(request) != sleeper->queued.behind;
}
