/*
 * Waits for a file lock that its release does not end: a refused try followed by a timed sleep, as
 * in a database's busy handler, and a wait that is given up. No wake shows their holder. So their
 * waiting accrues as *pending blame* of the owner of the lock in their way, which is charged when
 * that owner unlocks, or else at the end of the trace.
 */
#pragma once

#include "bpf/waits/file_lock.h"
#include "bpf/waits/holder.h"
#include "bpf/waits/runtime.h"

/* Returns the queue in which waiting for the held lock accrues, or 0 for none. */
__u64 file_poll_queue_behind(__u64 held, __u64 lock, __u64 byte, __u32 flags, __u64 since_ns);

static __always_inline void file_poll_describe(struct resource *resource, __u64 lock, __u64 queue,
					       __u64 byte, __u32 flags)
{
	resource->lock = lock;
	resource->word = queue;
	resource->address = byte;
	resource->flags = flags | WAIT_OF(WAIT_KIND_FILE_POLL) | WAIT_TIMED;
}

/* Fills in `resource` from the thread's last refusal, if its sleep follows from that. */
int file_poll_identify_refused(struct thread *thread, struct resource *resource,
			       __u32 is_in_busy_handler);

/*
 * Fills in `resource` if the task's sleep, at a place with these flags, is between two tries for a
 * lock. Otherwise it leaves `resource` alone.
 */
static __always_inline void file_poll_identify(struct task_struct *task, struct thread *thread,
					       struct resource *resource, __u32 place_flags)
{
	/* The present sleep is counted already. */
	if (thread->refused_lock && (__u32)task->nvcsw - thread->refusal.sleeps > 1)
		thread->refused_lock = 0;
	if (thread->refused_lock && (arch_is_in_timed_sleep(task) || arch_is_in_empty_poll(task)))
		file_poll_identify_refused(thread, resource, place_flags & PLACE_BUSY_HANDLER);
	else if (place_flags & PLACE_BUSY_HANDLER && config.has_file_events)
		library_identify_own(thread, resource, (__u64)BPF_CORE_READ(task, files));
}

/*
 * Comes before the close of a WAIT_KIND_FILE_LOCK. If a signal has ended the wait, the request is
 * still queued, and its waiting becomes pending blame of the lock's owner.
 */
int file_poll_note_return(struct thread *thread, __u64 end_ns);
/* Charges the owners that have not unlocked, as a trace ends or its hooks go. */
int file_poll_settle(struct work *work);
