/*
 * The facts of the architecture's stack that the BPF side and user space share. This file chooses
 * x86_64.h or arm64.h, which define the same names.
 */
#pragma once

#include <linux/types.h>

#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "bpf/abi/arm64.h"
#else
#include "bpf/abi/x86_64.h"
#endif

/* BPF has no indirect calls, and these must cost it no frame, so each is always inlined. */
#define ABI_INLINE static inline __attribute__((always_inline))

/* Every size of page is a multiple of this. */
#define SMALLEST_PAGE_BYTES 4096

ABI_INLINE int arch_is_user_address(__u64 address)
{
	return address >= SMALLEST_PAGE_BYTES && address < (1ULL << ARCH_ADDRESS_BITS);
}
