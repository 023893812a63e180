/* The facts of the x86-64 stack that the BPF side and user space share. */
#pragma once

#include <linux/types.h>

#define ARCH_PAGE_BYTES 4096
#define ARCH_RETURN_ADDRESS_OFFSET (-8) /* from the CFA */
#define ARCH_RED_ZONE_BYTES 128		/* below sp, yet still the function's own */

/* Where the interrupted registers are, from sp at a signal's return trampoline. */
#define ARCH_UCONTEXT_LINK 104
#define ARCH_UCONTEXT_FP 120
#define ARCH_UCONTEXT_SP 160
#define ARCH_UCONTEXT_PC 168

/* What a frame of HotSpot's interpreter holds, from its fp. */
#define ARCH_HOTSPOT_CALLER_SP (-8)
#define ARCH_HOTSPOT_METHOD (-24)
#define ARCH_HOTSPOT_CLASS (-32)
#define ARCH_HOTSPOT_BYTECODE (-64)

static inline __attribute__((always_inline)) int arch_is_user_address(__u64 address)
{
	return address >= ARCH_PAGE_BYTES && address < (1ULL << 56);
}

/* Those that a call preserves: rbx, rbp and r12 to r15. */
#define ARCH_SAVED_REGISTERS 6
