/*
 * Times the holds of the kernel's mutexes, by fentry or else by kprobes. Programs are attached in
 * the order of this file, so that no hold is seen to begin before its end can be.
 */
#include "bpf/holds/holdings.h"
#include "bpf/waits/kernel_lock.h"

/*
 * Returns the current task's holdings, or NULL if its holds do not count here. Those outside a
 * system call would mostly be taken for lockprof's own probes.
 */
static __always_inline struct holdings *own_holdings(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct thread *thread = thread_find(task);

	return thread && thread->counted && arch_call_number(arch_user_registers(task)) >= 0
		       ? holdings_of(task)
		       : NULL;
}

static __always_inline int note_call(__u64 address)
{
	struct holdings *all = own_holdings();

	if (all)
		all->kernel_call.address = address;
	return 0;
}

static __always_inline int note_return(void *context, bool has_lock)
{
	struct holdings *all = own_holdings();
	struct work *work = all && all->kernel_call.address ? work_begin() : NULL;
	struct held *held;

	if (!work)
		return 0;
	held = &all->kernel_call;
	if (has_lock && !work->is_late) {
		held->lock = kernel_lock_id(held->address, KERNEL_WAIT(WAIT_MUTEX));
		held->type = HELD_KERNEL_MUTEX;
		kernel_lock_announce(bpf_get_current_task(), held->address,
				     KERNEL_WAIT(WAIT_MUTEX));
		held->stacks.kernel = stacks_kernel(context, work);
		held->stacks.user = stacks_user(work, WORTH_WAIT);
		holdings_begin(work, all, held);
	}
	held->address = held->has_waited = 0;
	work_end(work);
	return 0;
}

static __always_inline int note_unlock(__u64 address)
{
	struct holdings *all = own_holdings();
	__u32 index = all ? holdings_find(all, address) : HELD_MOST;
	struct work *work = index < HELD_MOST ? work_begin() : NULL;

	if (!work)
		return 0;
	holdings_end(work, all, index, HOLD_RELEASED);
	work_end(work);
	return 0;
}

SEC("fentry/mutex_unlock")
int on_fentry_unlock(__u64 *arguments)
{
	return note_unlock(address_of((void *)arguments[0]));
}

SEC("kprobe/mutex_unlock")
int on_kprobe_unlock(const struct pt_regs *registers)
{
	return note_unlock(arch_probed_argument(registers, 0));
}

SEC("tp_btf/contention_begin")
int on_holder_contention(__u64 *arguments)
{
	struct holdings *all = arguments[1] & WAIT_MUTEX ? own_holdings() : NULL;

	if (all)
		all->kernel_call.has_waited = true;
	return 0;
}

/* Declares the probes of one locking function. `has_lock` tells from its result if it succeeded. */
#define PROBE_LOCKING(function, has_lock)                                                          \
	SEC("fexit/" #function)                                                                    \
	int on_fentry_##function(__u64 *arguments)                                                 \
	{                                                                                          \
		note_call(address_of((void *)arguments[0]));                                       \
		return note_return(arguments, has_lock((int)arguments[1]));                        \
	}                                                                                          \
	SEC("kretprobe/" #function)                                                                \
	int on_kprobe_return_##function(struct pt_regs *registers)                                 \
	{                                                                                          \
		return note_return(registers, has_lock(arch_probed_result(registers)));            \
	}                                                                                          \
	SEC("kprobe/" #function)                                                                   \
	int on_kprobe_##function(const struct pt_regs *registers)                                  \
	{                                                                                          \
		return note_call(arch_probed_argument(registers, 0));                              \
	}

#define ALWAYS(result) true
#define IF_ZERO(result) !(result)
#define IF_NONZERO(result) (result)

PROBE_LOCKING(mutex_lock, ALWAYS)
PROBE_LOCKING(mutex_lock_interruptible, IF_ZERO)
PROBE_LOCKING(mutex_lock_killable, IF_ZERO)
PROBE_LOCKING(mutex_trylock, IF_NONZERO)
