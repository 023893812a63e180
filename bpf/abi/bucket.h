/*
 * The histogram's buckets: four to each power of two, so that a bucket's middle is within 12.5% of
 * every time in it. Recordings store these numbers: they never change.
 */
#pragma once

#include "bpf/abi/arch.h"

#define BUCKET_COUNT 256

ABI_INLINE __u32 bucket_of(__u64 ns)
{
	__u64 rest = ns;
	__u32 power = 0;

	if (ns < 4)
		return ns;
	/* Without branches: each would double the verifier's work. */
	for (__u32 width = 32; width; width >>= 1) {
		__u64 shift = ((0 - (rest >> width)) >> 63) * width;

		rest >>= shift;
		power += shift;
	}
	return (power - 1) * 4 + ((ns >> (power - 2)) & 3);
}

/* Returns the least time that falls into this bucket. */
static inline __u64 bucket_floor_ns(__u32 bucket)
{
	return bucket < 4 ? bucket : (4ULL + bucket % 4) << (bucket / 4 - 1);
}

/*
 * Holds are summed by a coarser class of length, so that unlike ones never share a mean. One class
 * has all that are under 33 us, and each further class spans a factor of four.
 */
ABI_INLINE __u32 bucket_of_hold(__u64 ns)
{
	return bucket_of(ns >> 12) / 8;
}
