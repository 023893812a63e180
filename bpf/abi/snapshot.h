/* The task iterator's output. */
#pragma once

#include "bpf/abi/usage.h"

struct thread_snapshot {
	__u64 taken_ns;
	__u64 thread;
	__u64 image;
	__u64 salted_image;
	/* Changes whenever the thread runs; the id of a stack that user space peeks at. */
	__u64 sleep_id;
	__u64 stall_id; /* the same, but it lasts through the timeouts of a WAIT_RECHECKS */
	/* Of a thread off the CPU: `sleep_id`, if none was taken; else its last sample. */
	__u64 user_stack;
	__u64 kernel_stack;
	__u64 since_ns; /* when it last left or got the CPU; 0 if that was before the trace */
	struct cursor cursor;
	__u64 stack_end;
	__u64 thread_pointer;
	__u64 saved_registers[ARCH_SAVED_REGISTERS];
	__u64 lock;	/* that it waits for, or 0 */
	__u64 blame_id; /* the id that that wait's holders are booked to */
	__u64 address;
	__u64 accrued_ns;	/* with PASS_CLOSE: the lock's waiting since its last release... */
	__u64 accrued_since_ns; /* ...which began at this time */
	__u64 unreleased_since_ns; /* the same time, in any pass */
	__u64 owner;		   /* of a kernel lock: a thread's id, or 0 */
	__u64 program;		   /* if its waits are read from its memory: an id for its facts */
	struct usage usage;	   /* with PASS_BOOK and PASS_CLOSE */
	__u32 owner_tid;
	__u32 pid;
	__u32 tid;
	__u32 inner_tid; /* in its own PID namespace */
	__u32 wait_flags;
	__u8 state; /* enum task_state */
	__u8 counted;
	__u8 exited;
	__u8 is_forked;	      /* its process has run no program of its own since its fork */
	__u8 is_unclassified; /* its sleep may be a wait, by its place */
	__u8 lacks_facts;     /* it is a program's, and has slept since before it was followed */
};
