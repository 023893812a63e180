/* The layout of a user stack on arm64, for the unwinder. Only abi/arch.h includes this. */
#pragma once

/* A call leaves its return address in the link register. */
#define ARCH_CALL_PUSH_BYTES 0
/* Go keeps the caller's fp just below sp. */
#define ARCH_RED_ZONE_BYTES 16

/* At a signal's return trampoline, the interrupted registers are at these offsets from sp. */
#define ARCH_UCONTEXT_FP 544
#define ARCH_UCONTEXT_LINK 552
#define ARCH_UCONTEXT_SP 560
#define ARCH_UCONTEXT_PC 568

/* A frame of HotSpot's interpreter holds these at fixed offsets from its fp. */
#define ARCH_HOTSPOT_CALLER_SP (-8)
#define ARCH_HOTSPOT_METHOD (-24)
#define ARCH_HOTSPOT_CLASS (-48)
#define ARCH_HOTSPOT_BYTECODE (-72)
/* ZGC shifts every address by 16 bits: ZPointerLoadShift in OpenJDK's zAddress_aarch64.hpp. */
#define ARCH_ZGC_ADDRESS_OVERLAPS_COLOUR 0

/* A program gets higher addresses only if it asks for them. */
#define ARCH_ADDRESS_BITS 48
/* The higher bits of a return address may be a pointer authentication code. */
#define ARCH_RETURN_ADDRESS_MASK ((1ULL << ARCH_ADDRESS_BITS) - 1)

/* A call preserves this many registers: x19 to x28. */
#define ARCH_SAVED_REGISTERS 10
