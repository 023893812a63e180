/*
 * Books time off the CPU, for traces that measure it. The scheduler's hook books a period as it
 * ends, and a scan books the part so far. Each first takes its part by changing `off_booked_ns`
 * atomically, so no time is booked twice.
 */
#pragma once

#include "bpf/stacks/stacks.h"

/* Books the thread's present period, from `booked_ns` until `end_ns`. */
static __always_inline void offcpu_book(struct work *work, const struct thread *thread,
					struct stacks stacks, __u64 booked_ns, __u64 end_ns)
{
	struct tally *tally = tally_begin(work, TALLY_OFFCPU, thread->off_id, 0, stacks);
	__u64 woken_ns = thread->off.woken_ns;

	if (booked_ns >= end_ns || end_ns - thread->off.from_ns < config.min_wait_ns)
		return;
	/* What was too short to book at the end of a slice counts now. */
	if (booked_ns - thread->off.from_ns < config.min_wait_ns)
		booked_ns = thread->off.from_ns;
	tally->key.offcpu.waker = thread->off_waker;
	tally->key.offcpu.state = thread->off.state;
	tally->key.offcpu.site = thread->off_site;
	tally->key.offcpu.basis = thread->is_off_adopted ? BASIS_ADOPTED : BASIS_HOOKS;
	tally->key.offcpu.is_continued = booked_ns > thread->off.from_ns;
	tally->ns = end_ns - booked_ns;
	if (woken_ns)
		tally->offcpu.runqueue_ns =
			elapsed_ns(woken_ns > booked_ns ? woken_ns : booked_ns, end_ns);
	tally_add(work, end_ns);
}
