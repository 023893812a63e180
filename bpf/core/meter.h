/*
 * Declares hooks, and measures what they cost. One call
 * in 32 is timed, and its time is multiplied up, since reading the clock is itself a cost.
 */
#pragma once

#include "bpf/core/work.h"

#define METER_BITS 5
#define METER_GOLDEN 0x9e3779b97f4a7c15ULL
/* A call that takes longer has been preempted, or its virtual CPU has. */
#define METER_LONGEST_NS 200000

/*
 * Returns the time if this call is one to be timed, and else 0. The choice is a hash of the count
 * of calls, so that it cannot fall in step with a pattern in the workload.
 */
static __always_inline __u64 meter_begin(void)
{
	struct work *work = work_at(bpf_get_smp_processor_id(), 0);

	return work && !(++work->head.calls * METER_GOLDEN >> (64 - METER_BITS))
		       ? bpf_ktime_get_ns()
		       : 0;
}

/* Adds a timed call, and those that it stands for, to the CPU's total. */
int meter_end(__u64 began_ns);

/* Keeps the hook's longest run, which began at this time. */
int meter_note_run(enum atomic_hook hook, __u64 began_ns);

#define METERED_IF(is_open, call)                                                                  \
	do {                                                                                       \
		__u64 began_ns = meter_begin();                                                    \
                                                                                                   \
		if (is_open)                                                                       \
			(call);                                                                    \
		if (began_ns)                                                                      \
			meter_end(began_ns);                                                       \
	} while (0)

/*
 * Declares the program `name`, which makes the call if `is_wanted`, unless the hooks are on their
 * way out. Both may use `context`. It returns 1, as 0 would hide a trace event from perf.
 */
#define HOOK(section, name, is_wanted, call)                                                       \
	SEC(section)                                                                               \
	int name(__u64 *context)                                                                   \
	{                                                                                          \
		METERED_IF((is_wanted) && !control.is_unhooked, call);                             \
		return 1;                                                                          \
	}

/* Declares a program that may run with interrupts off. `is_open` alone decides on the call. */
#define ATOMIC_HOOK(section, name, hook, is_open, call)                                            \
	ATOMIC_HOOK_RETURNING(section, name, hook, is_open, call, 0)

#define ATOMIC_HOOK_RETURNING(section, name, hook, is_open, call, result)                          \
	SEC(section)                                                                               \
	int name(__u64 *context)                                                                   \
	{                                                                                          \
		__u64 run_began_ns = config.times_hooks ? bpf_ktime_get_ns() : 0;                  \
                                                                                                   \
		METERED_IF(is_open, call);                                                         \
		if (config.times_hooks)                                                            \
			meter_note_run(hook, run_began_ns);                                        \
		return (result);                                                                   \
	}
