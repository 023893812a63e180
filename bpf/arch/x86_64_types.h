/* The kernel types that differ by architecture. Only kernel.h includes this. */
#pragma once

struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r10, r8, ax, cx, dx, si, di, orig_ax, ip, sp;
};

struct thread_info {
	__u32 status;
	__u32 cpu;
};

struct thread_struct {
	unsigned long sp;
	unsigned long fsbase;
};
