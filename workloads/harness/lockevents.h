/*
 * The waits of a workload's threads for kernel locks, as perf's own handler of the contention
 * tracepoints records them. A system call cannot tell its caller how long it spun, and this owes
 * nothing to BPF. It needs root: without it, nothing is measured.
 */
#ifndef LOCKEVENTS_H
#define LOCKEVENTS_H

#include "workload.h"

/* Before the threads start. */
void lockevents_start(void);
/* Each thread calls this between its system calls, from before the first until after the last. */
void lockevents_update(void);
/* Once the threads have ended: the facts for a truth line, of the lock most waited for. */
const char *lockevents_facts(void);

#endif
