/* Orders memory accesses between CPUs. BPF has no fence, so each architecture has its own way. */
#pragma once

#include <linux/types.h>
#include <linux/bpf.h>
#include <stdbool.h>

/* Where bpf/core is compiled as ordinary C, tests/unit/stand_in.h has come before this. */
#ifdef __bpf__
#include <bpf/bpf_helpers.h>
#endif

#ifdef __TARGET_ARCH_arm64

/* An exchange is ordered against all accesses before and after it. */
static __always_inline void arch_store_release(__u64 *place, __u64 value)
{
	__sync_lock_test_and_set(place, value);
}

/* Keeps later loads behind earlier ones. */
static __always_inline void arch_order_loads(void)
{
	volatile __u64 unused = 0;

	__sync_lock_test_and_set(&unused, 0);
}

#else

/* x86 never moves a store before earlier accesses, or a load before others. The compiler might. */
static __always_inline void arch_store_release(__u64 *place, __u64 value)
{
	barrier();
	*(volatile __u64 *)place = value;
}

static __always_inline void arch_order_loads(void)
{
	barrier();
}

#endif
