/*
 * Waits for spinlocks that call sched_yield between their attempts. The hooks of system calls
 * report each call, and the scheduler's hook tells when a run of calls is over and which sleepers
 * have come back. yield.bpf.c says how a holder is found from that.
 */
#pragma once

#include "bpf/threads/thread.h"

/* Two calls of one run have at most this much CPU time between them. */
#define YIELD_GAP_NS 50000
/* A call returns within this time of the hook at its exit, even on an emulated machine. */
#define YIELD_RETURN_NS 1000000

/* Some locks yield for a while and then sleep, and user space makes one row of the two places. */
static __always_inline bool yield_has_just_ended(const struct thread *thread, __u64 now_ns)
{
	return thread->yield.sp && now_ns - thread->yield.left_ns < YIELD_GAP_NS;
}

/*
 * Returns whether a thread that is off the CPU left it inside its last sched_yield, or just as that
 * call was returning.
 */
static __always_inline bool yield_was_held_back(const struct thread *thread)
{
	return thread->yield.sp && (thread->yield.entered_ns >= thread->yield.left_ns ||
				    thread->off.from_ns < thread->yield.left_ns + YIELD_RETURN_NS);
}

/* These two are called for the current task, at the entry and the exit of sched_yield. */
int yield_enter(struct thread *thread);
int yield_exit(struct thread *thread);
/* Ends the current task's run once it has plainly stopped spinning, and may blame a holder. */
int yield_end_run(struct work *work, struct thread *thread);
/* Books the thread's last run as one whose holder the hooks have had no chance to find. */
int yield_cut_run(struct work *work, struct thread *thread);

/* Notes that a thread of this image is back from the sleep in thread->off, and may be a holder. */
int yield_note_return(struct thread *thread, __u64 image, __u64 thread_id, __u64 end_ns);
