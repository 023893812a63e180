/* Spinlocks that call sched_yield between their attempts. */
#pragma once

#include "bpf/threads/thread.h"

/* The most CPU time between two calls of one run. */
#define YIELD_GAP_NS 50000
/* The most from the hook at a call's exit to its return, even on an emulated machine. */
#define YIELD_RETURN_NS 1000000

/* Some locks yield for a while and then sleep, and user space makes one row of the two places. */
static __always_inline bool yield_has_just_ended(const struct thread *thread, __u64 now_ns)
{
	return thread->yield.sp && now_ns - thread->yield.left_ns < YIELD_GAP_NS;
}

/* For a thread that is off the CPU: whether it left just as its last call did, and not much later.
 */
static __always_inline bool yield_was_held_back(const struct thread *thread)
{
	return thread->yield.sp && (thread->yield.entered_ns >= thread->yield.left_ns ||
				    thread->off.from_ns < thread->yield.left_ns + YIELD_RETURN_NS);
}

/* These three are for the current task. */
int yield_enter(struct thread *thread);
int yield_exit(struct thread *thread);
/* Once it has plainly stopped spinning. */
int yield_end_run(struct work *work, struct thread *thread);

/* A thread of this image is back from the sleep in thread->off. */
int yield_note_return(struct thread *thread, __u64 image, __u64 thread_id, __u64 end_ns);
