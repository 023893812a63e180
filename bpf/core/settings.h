/* What user space has asked for. */
#pragma once

#include "bpf/abi.h"
#include "bpf/arch/arch.h"

extern const volatile struct config config;
extern struct control control;

/* The verifier checks a global function alone and once, but does not trust its pointers. A large
 * inlined one is checked again for each way to reach it, which slows the start. */
#define GLOBAL __noinline

static __always_inline bool traces_waits(void)
{
	return config.user_waits || config.kernel_waits;
}

static __always_inline bool cpu_counts(__u32 cpu)
{
	return !config.has_cpus || config.cpus[cpu / 64 % (ABI_MAX_CPUS / 64)] >> cpu % 64 & 1;
}
