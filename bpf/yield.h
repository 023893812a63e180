/* Spinlocks that call sched_yield between their attempts. */
#pragma once

#include "bpf/thread.h"

/* These three are for the current task. */
int yield_enter(struct thread *thread);
int yield_exit(struct thread *thread);
/* Once it has plainly stopped spinning. */
int yield_end_run(struct work *work, struct thread *thread);

/* A thread of this image is back from the sleep in thread->off. */
int yield_note_return(struct work *work, __u64 image, __u64 thread_id, struct thread *thread);
