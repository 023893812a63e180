/* The facts of the architecture's stack that the BPF side and user space share. */
#pragma once

#include <linux/types.h>

#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "bpf/arm64_abi.h"
#else
#include "bpf/x86_64_abi.h"
#endif

/* Every size of page is a multiple of this. */
#define SMALLEST_PAGE_BYTES 4096

static inline __attribute__((always_inline)) int arch_is_user_address(__u64 address)
{
	return address >= SMALLEST_PAGE_BYTES && address < (1ULL << ARCH_ADDRESS_BITS);
}
