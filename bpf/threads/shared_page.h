/* Gives a page of shared memory a key that is the same in every process that maps it. */
#pragma once

#include "bpf/threads/thread.h"

/* The mapping could not be found just now. */
#define PAGE_UNKNOWN 1

/*
 * These return the key of the page at `address`, 0 if that is private memory, or PAGE_UNKNOWN. The
 * first is for the current task. The second takes the address of any task, and reads without locks.
 */
__u64 shared_page_key_of_current(__u64 address);
__u64 shared_page_key_of_other(__u64 task, __u64 address);
