/* Registers and system calls on x86-64, for 64-bit and 32-bit tasks. Only arch.h includes this. */
#pragma once

#define TS_COMPAT 0x2

#define NR_COMPAT_RESTART_SYSCALL 0
#define NR_POLL 7
#define NR_SELECT 23
#define NR_SCHED_YIELD 24
#define NR_NANOSLEEP 35
#define NR_COMPAT_FCNTL 55
#define NR_SEMOP 65
#define NR_FCNTL 72
#define NR_FLOCK 73
#define NR_COMPAT_IPC 117
#define NR_COMPAT_FLOCK 143
#define NR_SEMTIMEDOP 220
#define NR_COMPAT_FCNTL64 221
#define NR_EPOLL_WAIT 232
#define NR_EPOLL_PWAIT 281
#define NR_PSELECT6 270
#define NR_PPOLL 271
#define NR_COMPAT_SEMTIMEDOP_TIME64 420
#define NR_FUTEX 202
#define NR_RESTART_SYSCALL 219
#define NR_CLOCK_NANOSLEEP 230
#define NR_COMPAT_FUTEX 240
#define NR_COMPAT_FUTEX_TIME64 422

/* Returns whether a call may be a wait or a wake. This test is all that any other call costs. */
static __always_inline bool arch_may_be_wait(long number)
{
	if (number == NR_COMPAT_RESTART_SYSCALL)
		return bpf_get_current_task_btf()->thread_info.status & TS_COMPAT;
	if (number == NR_SCHED_YIELD)
		return true;
	return number >= NR_FUTEX &&
	       (number == NR_FUTEX || number == NR_RESTART_SYSCALL || number == NR_COMPAT_FUTEX ||
		number == NR_COMPAT_FUTEX_TIME64 || number >= NR_FUTEX_WAITV);
}

static __always_inline long arch_call_number(const struct pt_regs *registers)
{
	return registers->orig_ax;
}

static __always_inline bool arch_is_in_32_bit_call(struct task_struct *task)
{
	return task->thread_info.status & TS_COMPAT;
}

/* This is the same for a task that the verifier knows only as an address. */
static __always_inline bool arch_read_is_32_bit(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread_info.status) & TS_COMPAT;
}

/* These are a 64-bit system call's first arguments, and a function's. */
#define ARCH_FIRST_CALL_ARGUMENT di
#define ARCH_FIRST_ARGUMENT di
#define ARCH_SECOND_ARGUMENT si
#define ARCH_THIRD_ARGUMENT dx
#define ARCH_FOURTH_CALL_ARGUMENT r10

/* The kernel keeps -ENOSYS in ax until the call has a result. */
static __always_inline bool arch_is_in_call(const struct pt_regs *registers)
{
	return (long)registers->ax == -ENOSYS;
}

static __always_inline enum queueing_call arch_queueing_call(struct task_struct *task)
{
	long number = arch_call_number(arch_user_registers(task));

	if (!arch_is_in_32_bit_call(task)) {
		if (number == NR_FCNTL || number == NR_FLOCK)
			return QUEUEING_FOR_FILE;
		return number == NR_SEMOP || number == NR_SEMTIMEDOP ? QUEUEING_FOR_SEMAPHORE
								     : QUEUEING_NONE;
	}
	if (number == NR_COMPAT_FCNTL || number == NR_COMPAT_FCNTL64 || number == NR_COMPAT_FLOCK)
		return QUEUEING_FOR_FILE;
	/* The first operations of ipc() are those on semaphores: semop is 1, semtimedop 4. */
	if (number == NR_COMPAT_IPC && (__u16)arch_user_registers(task)->bx <= 4)
		return QUEUEING_FOR_SEMAPHORE;
	return number == NR_COMPAT_SEMTIMEDOP_TIME64 ? QUEUEING_FOR_SEMAPHORE : QUEUEING_NONE;
}

static __always_inline __u32 arch_semaphore_set(struct task_struct *task)
{
	const struct pt_regs *registers = arch_user_registers(task);

	if (!arch_is_in_32_bit_call(task))
		return BPF_CORE_READ(registers, di);
	return arch_call_number(registers) == NR_COMPAT_IPC ? BPF_CORE_READ(registers, cx)
							    : BPF_CORE_READ(registers, bx);
}

static __always_inline void arch_decode_call(const struct pt_regs *registers, bool is_32_bit,
					     struct call *call)
{
	long number = arch_call_number(registers);

	if (is_32_bit) {
		*call = (struct call){ .arguments = { (__u32)registers->bx, (__u32)registers->cx,
						      (__u32)registers->dx, (__u32)registers->si,
						      (__u32)registers->di } };
		call->kind =
			number == NR_COMPAT_FUTEX_TIME64
				? CALL_FUTEX
				: call_kind_of(number, NR_COMPAT_FUTEX, NR_COMPAT_RESTART_SYSCALL);
	} else {
		*call = (struct call){ .arguments = { registers->di, registers->si, registers->dx,
						      registers->r10, registers->r8 } };
		call->kind = call_kind_of(number, NR_FUTEX, NR_RESTART_SYSCALL);
	}
}

static __always_inline struct cursor arch_cursor(const struct pt_regs *registers)
{
	return (struct cursor){ registers->ip | FRAME_EXACT, registers->sp, registers->bp,
				registers->di };
}

static __always_inline __u64 arch_user_sp(struct task_struct *task)
{
	return arch_user_registers(task)->sp;
}

/* Returns the lock of a task in the loop of pthread_spin_lock, which is still its argument. */
static __always_inline __u64 arch_spun_lock(struct task_struct *task)
{
	return arch_user_registers(task)->di;
}

static __always_inline int arch_probed_result(const struct pt_regs *registers)
{
	__u64 result = registers->ax;

	barrier_var(result);
	return result;
}

static __always_inline void arch_saved_registers(struct task_struct *task, __u64 *saved)
{
	const struct pt_regs *registers = arch_user_registers(task);

	saved[0] = registers->bx;
	saved[1] = registers->bp;
	saved[2] = registers->r12;
	saved[3] = registers->r13;
	saved[4] = registers->r14;
	saved[5] = registers->r15;
}

/* glibc and musl put a new thread's control block just above its stack. */
static __always_inline __u64 arch_thread_pointer(struct task_struct *task)
{
	return task->thread.fsbase;
}

/* Returns the thread pointer of a task that the verifier knows only as an address. */
static __always_inline __u64 arch_read_thread_pointer(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread.fsbase);
}

static __always_inline struct go_call arch_go_call(struct task_struct *task)
{
	const struct pt_regs *registers = arch_user_registers(task);

	return (struct go_call){ registers->r14, registers->ax, (__u8)registers->bx,
				 registers->di };
}

/* Returns the kernel stack pointer of a task that is off the CPU. */
static __always_inline __u64 arch_kernel_sp(struct task_struct *task)
{
	return task->thread.sp;
}

static __always_inline __u64 arch_read_kernel_sp(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread.sp);
}

/* At most this many words lie between a return into the scheduler and that into its caller. */
#define ARCH_SCHEDULER_FRAME_WORDS 6

/* How many of a kernel stack's outermost frames may lie beyond its gap of random size. */
#define ARCH_ENTRY_FRAMES 1

/* Returns the address in a word of a kernel stack. On x86-64 return addresses are not signed. */
static __always_inline __u64 arch_kernel_return_address(__u64 word)
{
	return word;
}

/* A perf_event program's context begins with the interrupted registers, as ptrace lays them out. */
static __always_inline __u64 arch_sampled_pc(const void *context)
{
	return ((const __u64 *)context)[16];
}
