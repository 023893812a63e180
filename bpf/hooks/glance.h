/* The parts of a snapshot that can be read from any task, whether or not it is followed. */
#pragma once

#include "bpf/stacks/switch_stacks.h"

/* The length of a task's last run is not kept for every class of task, and may then be absurd. */
#define LONGEST_RUN_NS 50000000

/* This is on the scheduler's clock, so it can only be compared with another task's. */
static __always_inline __u64 last_ran_ns(struct task_struct *task)
{
	__u64 run_ns = task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;

	return task->sched_info.last_arrival + (run_ns < LONGEST_RUN_NS ? run_ns : LONGEST_RUN_NS);
}

static __always_inline void glance_at_call(struct task_struct *task,
					   struct thread_snapshot *snapshot)
{
	const struct pt_regs *registers = arch_user_registers(task);

	if (arch_is_in_32_bit_call(task))
		return;
	snapshot->call_number = (__s32)arch_call_number(registers);
	snapshot->call_arguments[0] = registers->ARCH_FIRST_CALL_ARGUMENT;
	snapshot->call_arguments[1] = registers->ARCH_SECOND_ARGUMENT;
	snapshot->call_arguments[2] = registers->ARCH_THIRD_ARGUMENT;
	snapshot->call_arguments[3] = registers->ARCH_FOURTH_CALL_ARGUMENT;
}

static __always_inline void glance_at_task(struct task_struct *task,
					   struct thread_snapshot *snapshot, enum task_state state)
{
	__u64 address = address_of(task);

	*snapshot = (struct thread_snapshot){
		.image = image_of(task),
		.sleep_id = sleep_id_of(task),
		.pid = task_pid(address),
		.tid = task_tid(address),
		.inner_tid = task_inner_tid(address),
		.state = state,
		.exited = task->exit_state != 0,
		.is_forked = !!(task->group_leader->flags & PF_FORKNOEXEC),
		.thread_pointer = arch_thread_pointer(task),
		.call_number = -1,
	};
	snapshot->salted_image = snapshot->image + control.salt;
	snapshot->stall_id = snapshot->sleep_id;
	if (bpf_core_field_exists(task->sched_info.last_arrival) && state > TASK_IS_RUNNABLE)
		snapshot->asleep_ns =
			elapsed_ns(last_ran_ns(task), last_ran_ns(bpf_get_current_task_btf()));
	if (has_user_stack(task))
		glance_at_call(task, snapshot);
}

/* The task must have a user stack, and be off the CPU. */
static __always_inline void glance_at_stack(struct task_struct *task,
					    struct thread_snapshot *snapshot)
{
	snapshot->cursor = arch_user_cursor(task);
	snapshot->stack_end = user_stack_end(task, snapshot->cursor.sp);
	arch_saved_registers(task, snapshot->saved_registers);
}
