/* The kernel types that differ by architecture. Only kernel.h includes this. */
#pragma once

struct pt_regs {
	__u64 regs[31], sp, pc, orig_x0;
	__s32 syscallno;
};

struct thread_info {
	unsigned long flags;
	__u32 cpu;
};

struct cpu_context {
	unsigned long sp;
};

struct thread_struct {
	struct cpu_context cpu_context;
	struct {
		unsigned long tp_value;
	} uw;
};
