/*
 * What the readers of all virtual machines share. They run in the kernel, on a thread that runs,
 * and in user space, on one that sleeps. All that they read may be garbage, and a word that cannot
 * be read is 0.
 */
#pragma once

#include "bpf/abi/records.h"

/* This stands for the offset of a field that the version at hand does not have. */
#define NO_FIELD 0xffff

/* Reads a field that need not be aligned as a word is. The result has it in its low bits. */
ABI_INLINE __u64 vm_field(rule_reader read, void *memory, __u64 address)
{
	return read(memory, address & -sizeof(__u64)) >> address % sizeof(__u64) * 8;
}

/* The object that a thread waits for, on a futex word of its own. */
struct awaited {
	__u64 address; /* 0 if it waits for no object */
	__u64 class;
	__u32 hint;
	__u16 rechecks;	       /* Its waiters time out only to look at it again. */
	__u16 may_be_fleeting; /* It may have been made for this one wait. */
};
