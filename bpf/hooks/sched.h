/* Time off the CPU. */
#pragma once

#include "bpf/stacks/stacks.h"

/* The longest period gives way to a shorter one at this fraction of its age. */
#define LONGEST_DECAY 16
#define LONGEST_LEAST_NS 1000000

/* Moves the present period into the history. */
static __always_inline void stretch_remember(struct thread *thread, __u64 now_ns)
{
	struct off_period *slot = &thread->periods[thread->period_count % PERIODS];
	struct off_period *longest = &thread->longest;

	if (slot->to_ns - slot->from_ns >= LONGEST_LEAST_NS &&
	    slot->to_ns - slot->from_ns + (now_ns - longest->to_ns) / LONGEST_DECAY >
		    longest->to_ns - longest->from_ns)
		*longest = *slot;
	*slot = thread->off;
	slot->to_ns = now_ns;
	if (!slot->woken_ns)
		slot->woken_ns = now_ns;
	thread->period_count++;
	thread->off.from_ns = 0;
}

/* Books the thread's present period, from `booked_ns` until now. */
static __always_inline void offcpu_book(struct work *work, const struct thread *thread,
					struct stacks stacks, __u64 booked_ns)
{
	struct tally *tally = tally_begin(work, TALLY_OFFCPU, thread->off_id, 0, stacks);
	__u64 woken_ns = thread->off.woken_ns;

	if (booked_ns >= work->now_ns || work->now_ns - thread->off.from_ns < config.min_wait_ns)
		return;
	/* What was too short to book at the end of a slice counts now. */
	if (booked_ns - thread->off.from_ns < config.min_wait_ns)
		booked_ns = thread->off.from_ns;
	tally->key.offcpu.waker = thread->off_waker;
	tally->key.offcpu.state = thread->off.state;
	tally->key.offcpu.is_continued = booked_ns > thread->off.from_ns;
	tally->ns = work->now_ns - booked_ns;
	if (woken_ns)
		tally->offcpu.runqueue_ns =
			elapsed_ns(woken_ns > booked_ns ? woken_ns : booked_ns, work->now_ns);
	tally_add(work);
}
