/* Registers, system calls and the order of memory accesses: what each architecture provides. */
#pragma once

#include <linux/errno.h>

#include "bpf/arch/kernel.h"
#include "bpf/abi/rule.h"

enum call_kind {
	CALL_OTHER,
	CALL_FUTEX,
	CALL_FUTEX_WAITV,
	CALL_FUTEX_WAKE,
	CALL_FUTEX_WAIT,
	CALL_RESTART,
};

struct call {
	__u64 arguments[5];
	__u32 kind;
};

/* The newer calls have one number everywhere. */
#define NR_FUTEX_WAITV 449
#define NR_FUTEX_WAKE 454
#define NR_FUTEX_WAIT 455

static __always_inline enum call_kind call_kind_of(long number, long futex, long restart)
{
	if (number == futex)
		return CALL_FUTEX;
	if (number == restart)
		return CALL_RESTART;
	if (number == NR_FUTEX_WAITV)
		return CALL_FUTEX_WAITV;
	if (number == NR_FUTEX_WAKE)
		return CALL_FUTEX_WAKE;
	return number == NR_FUTEX_WAIT ? CALL_FUTEX_WAIT : CALL_OTHER;
}

/* The calls that may sleep in the queue of a lock that the kernel keeps for programs. */
enum queueing_call {
	QUEUEING_NONE,
	QUEUEING_FOR_FILE,
	QUEUEING_FOR_SEMAPHORE,
};

/* What Go's register ABI has at a call of runtime.semacquire1 or semrelease1. */
struct go_call {
	__u64 goroutine;
	__u64 semaphore;
	__u32 is_again;	      /* lifo: it has already slept for this lock */
	__u32 skipped_frames; /* 0 for an RWMutex's own semaphores */
};

static __always_inline struct pt_regs *arch_user_registers(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task); // NOLINT(performance-no-int-to-ptr)
}

#ifdef __TARGET_ARCH_arm64
#include "bpf/arch/arm64.h"
#else
#include "bpf/arch/x86_64.h"
#endif
