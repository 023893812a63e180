/*
 * Tells from an address in the kernel's code what a thread there is waiting for. User space finds
 * the ranges among the kernel's symbols: see src/capture/ranges.h.
 */
#pragma once

#include "bpf/core/work.h"

/* Returns the flags of the range that has this address, or 0 if none has it. */
static __always_inline __u32 range_flags(const volatile struct code_range *ranges, __u64 address)
{
	for (__u32 i = 0; i < ABI_RANGES && ranges[i].end; i++)
		if (address - ranges[i].start < ranges[i].end - ranges[i].start)
			return ranges[i].flags;
	return 0;
}
