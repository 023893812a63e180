/*
 * Cuts times and sums down to the part that --switch-on and --switch-off let count. Without those
 * options all time counts. abi/switches.h describes the log that this reads.
 */
#pragma once

#include "bpf/core/work.h"

extern struct switches switches;

__u64 switches_on_ns(__u64 time_ns);

static __always_inline __u64 counted_ns(__u64 from_ns, __u64 to_ns)
{
	return config.has_switches ? elapsed_ns(switches_on_ns(from_ns), switches_on_ns(to_ns))
				   : elapsed_ns(from_ns, to_ns);
}

/* Returns how much counts of a time of this length that ends at `end_ns`. */
static __always_inline __u64 counted_until_ns(__u64 length_ns, __u64 end_ns)
{
	return counted_ns(end_ns - length_ns, end_ns);
}

/*
 * Cuts the work area's tally, of a time that ends at `end_ns`. Returns false if none of that
 * counts.
 */
static __always_inline bool switches_cut_tally(struct work *work, __u64 end_ns)
{
	struct tally *tally = &work->tally;
	__u64 kind = tally->key.kind, length_ns = tally->ns, on_ns;
	bool is_on = switches.last % 2;

	if (kind == TALLY_ONCPU)
		return is_on;
	if (kind == TALLY_HOLD)
		length_ns = tally->hold.held_ns;
	if (kind == TALLY_HOLDER_OFFCPU || kind == TALLY_HOLDER_RUNNING)
		length_ns = work->set_aside.hold.held_ns;
	on_ns = counted_until_ns(length_ns, end_ns);
	tally->ns = tally->ns == length_ns ? on_ns : switch_share(tally->ns, on_ns, length_ns);
	if (kind == TALLY_WAIT) {
		tally->wait.longest_ns = counted_until_ns(tally->wait.longest_ns, end_ns);
		tally->wait.wakeup_ns *= is_on;
	} else if (kind == TALLY_HOLD) {
		tally->hold.held_ns = on_ns;
		tally->hold.unsampled_ns = switch_share(tally->hold.unsampled_ns, on_ns, length_ns);
	} else if (kind == TALLY_OFFCPU) {
		tally->offcpu.runqueue_ns = counted_until_ns(tally->offcpu.runqueue_ns, end_ns);
	} else if (kind == TALLY_TIMED_HOLD) {
		tally->timed.longest_ns = counted_until_ns(tally->timed.longest_ns, end_ns);
		tally->timed.covered_ns = switch_share(tally->timed.covered_ns, on_ns, length_ns);
	}
	return on_ns || is_on;
}
