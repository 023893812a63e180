/*
 * One visit of the sampler to one thread: what it is doing, and what it waits for. All is read from
 * the kernel's memory, by the task's address, so it can be done from any CPU and in an interrupt.
 *
 * A futex wait shows in the saved registers, and a kernel lock on the kernel stack. Any other sleep
 * is booked with only its site, and user space says what the hooks have found there.
 */
#pragma once

#include "bpf/threads/roster.h"

/* These are the efforts of a visit, in units of about a tenth of a microsecond. */
#define EFFORT_OF_VISIT 1
#define EFFORT_OF_NEW_SLEEP 4
#define EFFORT_OF_KERNEL_SEARCH 32

/* This counts the ticks, and chooses each sample's lane. */
extern __u64 tick_count;
/* Until this time some lock has a long wait, so a CPU sample may be of its holder. */
extern __u64 long_wait_until_ns;

/* Brings the entry at this place, if any, up to work->now_ns. Returns the effort that this took. */
__u32 sighting_visit(struct work *work, __u32 place);

/*
 * Does as much for a scan, which has claimed the entry. That takes no sample: it only ends a sleep
 * that is over.
 */
int sighting_catch_up(struct work *work, struct roster_entry *entry);

/* Sets the entry's key and verdict from its open wait, whose futex word, if any, has this id. */
int sighting_classify(struct roster_entry *entry, __u64 word);

/* Tells user space how much locks matter, and asks it to scan a wait that has grown long. */
int sighting_report(struct roster_entry *entry, __u64 gap_ns, __u64 now_ns);

static __always_inline __u64 switches_of(struct task_struct *task)
{
	return is_on_cpu(task) ? 0 : BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw) + 1;
}
