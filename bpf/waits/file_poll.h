/*
 * Waits for a file lock that its release does not end: a refused try followed by a timed sleep, as
 * in SQLite's busy handler, and a wait that is given up. No wake shows their holder. So their
 * waiting accrues in a *pending* of the owner of the lock in their way, which is charged when that
 * owner unlocks, or else at the end of the trace.
 */
#pragma once

#include "bpf/waits/file_lock.h"

int file_poll_identify_refused(struct thread *thread, struct resource *resource,
			       __u32 is_in_sqlite);
/*
 * SQLite refuses a second connection in one process by itself. Its lock is taken to be that of the
 * one database that the process is writing to. `files` is the process's struct files_struct.
 */
int file_poll_identify_own(struct thread *thread, struct resource *resource, __u64 files);

/* Leaves `resource` alone unless the task's sleep, at such a place, is between tries for a lock. */
static __always_inline void file_poll_identify(struct task_struct *task, struct thread *thread,
					       struct resource *resource, __u32 place_flags)
{
	/* The present sleep is counted already. */
	if (thread->refused_lock && (__u32)task->nvcsw - thread->refusal.sleeps > 1)
		thread->refused_lock = 0;
	if (thread->refused_lock && (arch_is_in_timed_sleep(task) || arch_is_in_empty_poll(task)))
		file_poll_identify_refused(thread, resource, place_flags & PLACE_SQLITE);
	else if (place_flags & PLACE_SQLITE && config.has_file_events)
		file_poll_identify_own(thread, resource, (__u64)BPF_CORE_READ(task, files));
}

/* For a thread that is back from a WAIT_KIND_FILE_LOCK, perhaps with a signal in place of the lock.
 */
int file_poll_note_return(struct work *work, struct thread *thread);
/* Charges the owners that have not unlocked. */
int file_poll_settle(struct work *work);
