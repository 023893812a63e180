/*
 * Registers, system calls and the order of memory accesses: what each architecture provides.
 *
 * Other code includes this file, which chooses x86_64.h or arm64.h. Both define the same functions.
 * Those read the user registers that the kernel saved as the task entered it, so they also work on
 * a task that sleeps.
 */
#pragma once

#include <linux/errno.h>

#include "bpf/abi/rule.h"
#include "bpf/arch/kernel.h"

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

/* Go's register ABI has these arguments at a call of runtime.semacquire1 or semrelease1. */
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

static __always_inline void arch_read_call(struct task_struct *task, struct call *call)
{
	arch_decode_call(arch_user_registers(task), arch_is_in_32_bit_call(task), call);
}

static __always_inline struct cursor arch_user_cursor(struct task_struct *task)
{
	return arch_cursor(arch_user_registers(task));
}

/* Whether the task is in either of these system calls, which have their 64-bit numbers. */
static __always_inline bool arch_is_in_either(struct task_struct *task, long one, long other)
{
	long number = arch_call_number(arch_user_registers(task));

	return (number == one || number == other) && !arch_is_in_32_bit_call(task);
}

static __always_inline bool arch_is_in_yield(struct task_struct *task)
{
	return arch_is_in_either(task, NR_SCHED_YIELD, NR_SCHED_YIELD);
}

static __always_inline bool arch_is_in_timed_sleep(struct task_struct *task)
{
	return arch_is_in_either(task, NR_NANOSLEEP, NR_CLOCK_NANOSLEEP);
}

/*
 * Chooses between two registers that have both been loaded. The compiler would choose between their
 * addresses instead, for which Linux 7.3 verifies the whole program up to six times.
 */
static __always_inline __u64 arch_choose(bool is_first, __u64 first, __u64 second)
{
	barrier_var(first);
	barrier_var(second);
	return is_first ? first : second;
}

/* Returns the address of a timed sleep's struct timespec. */
static __always_inline __u64 arch_sleep_request(struct task_struct *task)
{
	const struct pt_regs *registers = arch_user_registers(task);

	return arch_choose(arch_call_number(registers) == NR_NANOSLEEP,
			   registers->ARCH_FIRST_CALL_ARGUMENT, registers->ARCH_THIRD_ARGUMENT);
}

/* Some languages sleep by polling no descriptors. */
static __always_inline bool arch_is_in_empty_poll(struct task_struct *task)
{
	const struct pt_regs *registers = arch_user_registers(task);
	bool is_select = arch_is_in_either(task, NR_SELECT, NR_PSELECT6);

	return (is_select || arch_is_in_either(task, NR_POLL, NR_PPOLL)) &&
	       !(int)arch_choose(is_select, registers->ARCH_FIRST_CALL_ARGUMENT,
				 registers->ARCH_SECOND_ARGUMENT);
}

/* Returns the first or the second argument of a function, from a probe at its beginning. */
static __always_inline __u64 arch_probed_argument(const struct pt_regs *registers, bool is_second)
{
	return arch_choose(!is_second, registers->ARCH_FIRST_ARGUMENT,
			   registers->ARCH_SECOND_ARGUMENT);
}
