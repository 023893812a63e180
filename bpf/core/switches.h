/* How much of a time counts, under --switch-on and --switch-off: see abi/switches.h. */
#pragma once

#include "bpf/core/work.h"

extern struct switches switches;

__u64 switches_on_ns(__u64 time_ns);

static __always_inline __u64 counted_ns(__u64 from_ns, __u64 to_ns)
{
	return config.has_switches ? elapsed_ns(switches_on_ns(from_ns), switches_on_ns(to_ns))
				   : elapsed_ns(from_ns, to_ns);
}

static __always_inline __u64 counted_of_last_ns(const struct work *work, __u64 length_ns)
{
	return counted_ns(work->now_ns - length_ns, work->now_ns);
}

/* Each tally is of a time that ends now. False if none of that counts. */
static __always_inline bool switches_cut_tally(struct work *work)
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
	on_ns = counted_of_last_ns(work, length_ns);
	tally->ns = tally->ns == length_ns ? on_ns : switch_share(tally->ns, on_ns, length_ns);
	if (kind == TALLY_WAIT) {
		tally->wait.longest_ns = counted_of_last_ns(work, tally->wait.longest_ns);
		tally->wait.wakeup_ns *= is_on;
	} else if (kind == TALLY_HOLD) {
		tally->hold.held_ns = on_ns;
		tally->hold.unsampled_ns = switch_share(tally->hold.unsampled_ns, on_ns, length_ns);
	} else if (kind == TALLY_OFFCPU) {
		tally->offcpu.runqueue_ns = counted_of_last_ns(work, tally->offcpu.runqueue_ns);
	} else if (kind == TALLY_TIMED_HOLD) {
		tally->timed.longest_ns = counted_of_last_ns(work, tally->timed.longest_ns);
		tally->timed.covered_ns = switch_share(tally->timed.covered_ns, on_ns, length_ns);
	}
	return on_ns || is_on;
}
