/* The output of bpf/hooks/mmap_locks.bpf.c: one record for each mmap_lock that is held. */
#pragma once

#include "bpf/abi/basics.h"

/* An rwsem does not list its readers, so this stands in place of a writer's address. */
#define HELD_BY_READERS 1

struct held_mmap_lock {
	__u64 address_space;
	__u64 holder; /* the address of the writer's task, or HELD_BY_READERS */
	__u32 pid;
	char comm[ABI_COMM_BYTES];
};
