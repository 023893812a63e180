/*
 * The task iterator's output: one snapshot for each followed thread in each scan. The threads keep
 * running meanwhile, so any of it may be stale. See bpf/hooks/scan.bpf.c.
 */
#pragma once

#include "bpf/abi/usage.h"

struct thread_snapshot {
	__u64 taken_ns;
	__u64 thread;
	__u64 image;
	__u64 salted_image;
	/*
	 * This changes whenever the thread runs. It is also the id of a stack that user space reads
	 * from outside.
	 */
	__u64 sleep_id;
	/* This is like `sleep_id`, but lasts through the timeouts of a wait with WAIT_RECHECKS. */
	__u64 stall_id;
	/*
	 * A running thread has the stacks of its last sample here. One that is off the CPU has
	 * those with which it left, or `sleep_id` if no user stack was taken.
	 */
	__u64 user_stack;
	__u64 kernel_stack;
	__u64 since_ns;	 /* when it last left or got the CPU; 0 if that was before the trace */
	__u64 asleep_ns; /* how long ago it last ran, to within a few ms; 0 is also unknown */
	struct cursor cursor;
	__u64 stack_end;
	__u64 thread_pointer;
	__u64 saved_registers[ARCH_SAVED_REGISTERS];
	__u64 call_arguments[4];
	__u64 lock;	/* the lock that it waits for, or 0 */
	__u64 blame_id; /* the id that that wait's holders are booked to */
	__u64 address;
	/* From PASS_CLOSE on, this is the lock's waiting since its last release. */
	__u64 accrued_ns;
	__u64 accrued_since_ns;	   /* when that waiting began to accrue */
	__u64 unreleased_since_ns; /* since when the lock is unreleased, set in any pass */
	__u64 owner;		   /* the id of the thread that owns its kernel lock, or 0 */
	/* This is the id of its server's facts, or 0 if it is no server's. */
	__u64 program;
	__u64 sleep_key;    /* 0 unless the sampler has seen this sleep */
	struct usage usage; /* with PASS_BOOK and PASS_CLOSE */
	__u32 owner_tid;
	__u32 pid;
	__u32 tid;
	__u32 inner_tid; /* its tid in its own PID namespace */
	__u32 wait_flags;
	__s32 call_number; /* of the 64-bit system call by which it last entered the kernel, or -1
			    */
	__u8 state;	   /* enum task_state */
	__u8 counted;
	__u8 exited;
	__u8 is_forked;	      /* its process has run no program of its own since its fork */
	__u8 is_unclassified; /* its sleep may be a wait, by its place */
	/*
	 * It has been sampled, and its stack is wanted only if it holds a lock or sleeps for long.
	 */
	__u8 is_stack_spare;
	__u8 lacks_facts; /* It is a server's, and has slept since before it was followed. */
};
