/*
 * The limits that the programs and user space must agree on, and the hash that both make ids with.
 * Most ids have their lowest bit set after hashing, so that 0 can mean "none".
 */
#pragma once

#include <linux/types.h>

#include "bpf/abi/rule.h"

/* While long waits are sent one by one, so is every hold of this length. */
#define LONG_HOLD_NS 200000

/* This many tasks, such as goroutines, can be waiting at once: see core/task_waits.h. */
#define TASK_SLOTS 32768

#define ABI_MAX_IDS 128
#define ABI_MAX_CPUS 8192
#define ABI_MAX_FRAMES 256
#define ABI_MAX_KERNEL_FRAMES 64
#define ABI_COMM_BYTES 16
#define ABI_FILE_NAME_BYTES 48

ABI_INLINE __u64 hash_mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ (hash >> 29);
}
