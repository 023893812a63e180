/*
 * What user space has asked for, and a few helpers that every file needs.
 *
 * Nothing in bpf/core reads the kernel's structures or calls more than a few of its helpers. So it
 * also compiles as ordinary C, against tests/unit/stand_in.h, and is tested without a kernel.
 */
#pragma once

#include "bpf/abi.h"
#include "bpf/arch/barriers.h"

extern const volatile struct config config;
extern struct control control;

/*
 * The verifier checks a global function alone and once, but does not trust its pointers, so each
 * tests them for NULL. A large inlined one is checked again for each way to reach it, which slows
 * the start.
 */
#define GLOBAL __noinline

/*
 * Declares a table of `count` values, which user space may map. Every table is an array, since the
 * other kinds of map take locks, and hooks run inside the kernel's own. It may be in a header.
 */
#define ARRAY_MAP(name, value, count)                                                              \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);                                                  \
		__uint(map_flags, BPF_F_MMAPABLE);                                                 \
		__uint(key_size, sizeof(__u32));                                                   \
		__uint(value_size, sizeof(value));                                                 \
		__uint(max_entries, count);                                                        \
	} name __weak SEC(".maps")

static __always_inline bool traces_waits(void)
{
	return config.user_waits || config.kernel_waits;
}

static __always_inline bool may_sample(void)
{
	return config.roster_entries;
}

static __always_inline bool cpu_counts(__u32 cpu)
{
	return !config.has_cpus || config.cpus[cpu / 64 % (ABI_MAX_CPUS / 64)] >> cpu % 64 & 1;
}

static __always_inline __u64 elapsed_ns(__u64 from_ns, __u64 to_ns)
{
	return to_ns > from_ns ? to_ns - from_ns : 0;
}

/*
 * Tests the bound of a loop that has a constant one too. Otherwise clang 19 merges the two into one
 * that the verifier of Linux 6.1 cannot follow.
 */
static __always_inline bool is_below(__u64 index, __u64 count)
{
	barrier_var(count);
	return index < count;
}
