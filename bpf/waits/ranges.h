/* Tells from an address in the kernel's code what a thread there is waiting for. */
#pragma once

#include "bpf/core/work.h"

/* The range's flags, or 0. */
static __always_inline __u32 range_flags(const volatile struct code_range *ranges, __u64 address)
{
	for (__u32 i = 0; i < ABI_RANGES && ranges[i].end; i++)
		if (address - ranges[i].start < ranges[i].end - ranges[i].start)
			return ranges[i].flags;
	return 0;
}
