/* Registers and system calls on arm64. A 32-bit task has no waits. Only arch.h includes this. */
#pragma once

#define TIF_32BIT_MASK (1UL << 22)

#define NR_EPOLL_PWAIT 22
#define NR_FCNTL 25
#define NR_FLOCK 32
#define NR_PSELECT6 72
#define NR_PPOLL 73
#define NR_FUTEX 98
#define NR_NANOSLEEP 101
#define NR_CLOCK_NANOSLEEP 115
#define NR_SCHED_YIELD 124
#define NR_RESTART_SYSCALL 128
#define NR_SEMTIMEDOP 192
#define NR_SEMOP 193
#define NO_CALL (-1)
/* There are only the newer forms of these two. */
#define NR_SELECT NR_PSELECT6
#define NR_POLL NR_PPOLL
#define NR_EPOLL_WAIT NR_EPOLL_PWAIT

/* These are a system call's first arguments, and a function's. */
#define ARCH_FIRST_CALL_ARGUMENT orig_x0
#define ARCH_FIRST_ARGUMENT regs[0]
#define ARCH_SECOND_ARGUMENT regs[1]
#define ARCH_THIRD_ARGUMENT regs[2]
#define ARCH_FOURTH_CALL_ARGUMENT regs[3]

#define FIRST_SAVED_REGISTER 19
#define GOROUTINE_REGISTER 28
#define FP_REGISTER 29
#define LINK_REGISTER 30

/* Returns whether a call may be a wait or a wake. This test is all that any other call costs. */
static __always_inline bool arch_may_be_wait(long number)
{
	return number == NR_FUTEX || number == NR_SCHED_YIELD || number == NR_RESTART_SYSCALL ||
	       number >= NR_FUTEX_WAITV;
}

static __always_inline long arch_call_number(const struct pt_regs *registers)
{
	return registers->syscallno;
}

static __always_inline bool arch_is_in_32_bit_call(struct task_struct *task)
{
	return task->thread_info.flags & TIF_32BIT_MASK;
}

/* This is the same for a task that the verifier knows only as an address. */
static __always_inline bool arch_read_is_32_bit(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread_info.flags) & TIF_32BIT_MASK;
}

static __always_inline long native_call_number(struct task_struct *task)
{
	return arch_is_in_32_bit_call(task) ? NO_CALL : arch_call_number(arch_user_registers(task));
}

/* The first argument stays in x0 until the result replaces it. */
static __always_inline bool arch_is_in_call(const struct pt_regs *registers)
{
	return registers->regs[0] == registers->orig_x0;
}

static __always_inline enum queueing_call arch_queueing_call(struct task_struct *task)
{
	long number = native_call_number(task);

	if (number == NR_FCNTL || number == NR_FLOCK)
		return QUEUEING_FOR_FILE;
	return number == NR_SEMOP || number == NR_SEMTIMEDOP ? QUEUEING_FOR_SEMAPHORE
							     : QUEUEING_NONE;
}

static __always_inline __u32 arch_semaphore_set(struct task_struct *task)
{
	return arch_user_registers(task)->orig_x0;
}

static __always_inline void arch_decode_call(const struct pt_regs *registers, bool is_32_bit,
					     struct call *call)
{
	long number = is_32_bit ? NO_CALL : arch_call_number(registers);

	*call = (struct call){ .arguments = { registers->orig_x0, registers->regs[1],
					      registers->regs[2], registers->regs[3],
					      registers->regs[4] } };
	call->kind = call_kind_of(number, NR_FUTEX, NR_RESTART_SYSCALL);
}

static __always_inline struct cursor arch_cursor(const struct pt_regs *registers)
{
	return (struct cursor){ registers->pc | FRAME_EXACT, registers->sp,
				registers->regs[FP_REGISTER], registers->regs[LINK_REGISTER] };
}

static __always_inline __u64 arch_user_sp(struct task_struct *task)
{
	return arch_user_registers(task)->sp;
}

/*
 * Returns the lock of a task in the loop of pthread_spin_lock. Where that calls a helper for its
 * atomic operation, x0 has the lock's value, and its address has gone to a register that the call
 * preserves.
 */
static __always_inline __u64 arch_spun_lock(struct task_struct *task)
{
	const struct pt_regs *registers = arch_user_registers(task);
	__u64 argument = registers->regs[0], saved = registers->regs[FIRST_SAVED_REGISTER];

	barrier_var(argument);
	barrier_var(saved);
	return arch_is_user_address(argument) ? argument : saved;
}

static __always_inline int arch_probed_result(const struct pt_regs *registers)
{
	__u64 result = registers->regs[0];

	barrier_var(result);
	return result;
}

static __always_inline void arch_saved_registers(struct task_struct *task, __u64 *saved)
{
	bpf_probe_read_kernel(saved, ARCH_SAVED_REGISTERS * sizeof(*saved),
			      &arch_user_registers(task)->regs[FIRST_SAVED_REGISTER]);
}

/* A main thread sets its own, which the kernel notes only when it next leaves its CPU. */
static __always_inline __u64 arch_thread_pointer(struct task_struct *task)
{
	return task->thread.uw.tp_value;
}

/* Returns the thread pointer of a task that the verifier knows only as an address. */
static __always_inline __u64 arch_read_thread_pointer(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread.uw.tp_value);
}

static __always_inline struct go_call arch_go_call(struct task_struct *task)
{
	const struct pt_regs *registers = arch_user_registers(task);

	return (struct go_call){ registers->regs[GOROUTINE_REGISTER], registers->regs[0],
				 (__u8)registers->regs[1], registers->regs[3] };
}

/* Returns the kernel stack pointer of a task that is off the CPU. */
static __always_inline __u64 arch_kernel_sp(struct task_struct *task)
{
	return task->thread.cpu_context.sp;
}

static __always_inline __u64 arch_read_kernel_sp(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread.cpu_context.sp);
}

/* At most this many words lie between a return into the scheduler and that into its caller. */
#define ARCH_SCHEDULER_FRAME_WORDS 24

/* How many of a kernel stack's outermost frames may lie beyond its gap of random size. */
#define ARCH_ENTRY_FRAMES 6

/* Returns the address in a word of a kernel stack, without a return address's signature. */
static __always_inline __u64 arch_kernel_return_address(__u64 word)
{
	return word | ~ARCH_RETURN_ADDRESS_MASK;
}

/* A perf_event program's context begins with the interrupted registers, as ptrace lays them out. */
static __always_inline __u64 arch_sampled_pc(const void *context)
{
	return ((const __u64 *)context)[32];
}
