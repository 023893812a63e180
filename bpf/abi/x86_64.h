/* The layout of a user stack on x86-64, for the unwinder. Only abi/arch.h includes this. */
#pragma once

#define ARCH_CALL_PUSH_BYTES 8	/* what a call itself puts on the stack */
#define ARCH_RED_ZONE_BYTES 128 /* below sp, yet still the function's own */

/* At a signal's return trampoline, the interrupted registers are at these offsets from sp. */
#define ARCH_UCONTEXT_LINK 104
#define ARCH_UCONTEXT_FP 120
#define ARCH_UCONTEXT_SP 160
#define ARCH_UCONTEXT_PC 168

/* A frame of HotSpot's interpreter holds these at fixed offsets from its fp. */
#define ARCH_HOTSPOT_CALLER_SP (-8)
#define ARCH_HOTSPOT_METHOD (-24)
#define ARCH_HOTSPOT_CLASS (-32)
#define ARCH_HOTSPOT_BYTECODE (-64)
/* ZGC's shift depends on the colour: load_shift_lookup() in OpenJDK's zAddress_x86.inline.hpp. */
#define ARCH_ZGC_ADDRESS_OVERLAPS_COLOUR 1

#define ARCH_ADDRESS_BITS 56
/* All bits of a saved return address belong to the address, as none is signed. */
#define ARCH_RETURN_ADDRESS_MASK (~0ULL)

/* A call preserves this many registers: rbx, rbp and r12 to r15. */
#define ARCH_SAVED_REGISTERS 6
