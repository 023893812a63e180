/*
 * What the sources of waits ask of bpf/runtimes, which alone knows particular programs. Where an
 * argument is a task, it is the address of one, and that need not be the current task.
 */
#pragma once

#include "bpf/threads/thread.h"

/* ---- A server that writes down what it waits for, before it sleeps on a word of its own ---- */

/* Whether a task whose name begins with these eight bytes may be such a server's. */
int server_has_name(__u64 name);

static __always_inline bool may_be_server(struct task_struct *task)
{
	return config.user_waits && server_has_name(*(const __u64 *)task->comm);
}

/* Returns an id that all the server's processes share, under which its facts are kept, or 0. */
__u64 server_program(__u64 task);
/*
 * Returns what user space has read of a sleep. That is 0 if it has not looked yet, and FACT_NONE if
 * the sleep is no wait.
 */
__u64 server_told_event(__u64 sleep_id);
/* If the task sleeps for a lock, or is about to, this sets work->resource and returns true. */
int server_identify(struct work *work, __u64 task);

/* ---- A library that tries for a file lock, and sleeps in a busy handler between its tries ---- */

/* Returns the hint for a refused request that is such a library's, or HINT_NONE. */
__u32 library_classify_refusal(struct refusal *refusal, __u64 request);
/*
 * The library may refuse a second user in one process by itself, with no system call. This finds
 * the lock for such a sleep. `files` is the process's struct files_struct.
 */
int library_identify_own(struct thread *thread, struct resource *resource, __u64 files);

/* ---- A virtual machine, each of whose waiters sleeps on a futex word of its own ---- */

/*
 * Returns the id of the object that the current task waits for, or 0 if there is none. It announces
 * the id, and sets work->awaited.
 */
__u64 vm_identify(struct work *work, __u64 word);
/* Tells user space that the two ids are one object's. */
int vm_note_move(__u64 former_id, __u64 id);
