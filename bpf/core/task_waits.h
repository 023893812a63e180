/*
 * The waits of tasks: goroutines and their like, which a runtime parks while no thread sleeps. A
 * task may go on in another thread, so its wait is kept in a table, under a key that its source
 * makes. An entry is claimed for one wait, which then goes through the usual life cycle (wait.h).
 */
#pragma once

#include "bpf/core/wait.h"

#define TASK_WAYS 8
#define NO_TASK TASK_SLOTS

struct task_wait {
	/* A free entry keeps its last key, and `waited_ns`, until it is claimed again. */
	__u64 key;
	__u64 is_claimed;
	__u64 waited_ns; /* Its last acquisition had waited this long when its last wait ended. */
	__u64 thread;	 /* The task was parked in the thread with this id. */
	__u64 pid;
	struct wait wait;
};

ARRAY_MAP(task_waits, struct task_wait, TASK_SLOTS);

/* Returns NULL for NO_TASK. */
static __always_inline struct task_wait *task_wait_at(__u32 index)
{
	return bpf_map_lookup_elem(&task_waits, &index);
}

/* Returns the index of the task's last wait, whether that is open or not, or NO_TASK. */
__u32 task_wait_find(__u64 key);
/*
 * Claims an entry, in which the caller opens a wait. No task waits twice at once, so an open wait
 * of this one is abandoned. With no room, it counts a lost event and returns NO_TASK.
 */
__u32 task_wait_claim(struct work *work, __u64 key);
/*
 * Closes the entry's wait and frees the entry. Returns false if that was not open. Otherwise
 * work->cut is a copy of the wait, to be booked, and work->booking has its thread.
 */
int task_wait_close(struct work *work, struct task_wait *task, int was_woken, __u64 time_ns);
