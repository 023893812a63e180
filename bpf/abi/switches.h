/*
 * The times at which --switch-on and --switch-off have taken effect. The hooks work all the time,
 * and each sum is cut down to the part of its time that was switched on.
 */
#pragma once

#include "bpf/abi/basics.h"

/* The bits of a probe's cookie. A function may have both. */
#define SWITCH_ON 0x1
#define SWITCH_OFF 0x2

#define SWITCHES_KEPT 4096
/* The oldest entries may be overwritten while they are read, and are not used. */
#define SWITCHES_USED (SWITCHES_KEPT - 64)
#define SWITCH_FRACTION_BITS 16

struct switch_entry {
	__u64 time_ns;
	__u64 on_ns; /* the total time switched on, up to time_ns */
};

/* Entry 0 is the beginning of the trace. Odd entries switch on, and even ones off. */
struct switches {
	__u64 last;
	__u64 is_busy;
	__u64 begin_ns;
	struct switch_entry log[SWITCHES_KEPT];
};

/* Returns `amount` times `part_ns` over `whole_ns`, in a way that does not overflow. */
ABI_INLINE __u64 switch_share(__u64 amount, __u64 part_ns, __u64 whole_ns)
{
	if (part_ns >= whole_ns)
		return amount;
	return amount * ((part_ns << SWITCH_FRACTION_BITS) / whole_ns) >> SWITCH_FRACTION_BITS;
}

/*
 * Returns how long the trace had been switched on by that time. For a time that is older than the
 * log, that is interpolated.
 */
ABI_INLINE __u64 switches_read_on_ns(const volatile struct switches *switches, __u64 time_ns)
{
	/* An entry's address depends on `last`, so no CPU loads the two out of order. */
	__u64 last = switches->last, at = last;
	const volatile struct switch_entry *entry = &switches->log[at % SWITCHES_KEPT];

	if (time_ns <= switches->begin_ns)
		return 0;
	if (time_ns < entry->time_ns) {
		at = last > SWITCHES_USED ? last - SWITCHES_USED : 0;
		for (__u64 step = SWITCHES_KEPT / 2; step; step /= 2)
			if (at + step <= last &&
			    switches->log[(at + step) % SWITCHES_KEPT].time_ns <= time_ns)
				at += step;
		entry = &switches->log[at % SWITCHES_KEPT];
	}
	if (time_ns < entry->time_ns)
		return switch_share(entry->on_ns, time_ns - switches->begin_ns,
				    entry->time_ns - switches->begin_ns);
	return entry->on_ns + at % 2 * (time_ns - entry->time_ns);
}
