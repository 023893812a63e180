/*
 * How a program that runs at a probe in user code is declared.
 *
 * The kernel can preempt such a program, and then runs it again for the next thread on that CPU.
 * From Linux 6.13 it also gives a program of this type one private stack for each CPU, so the
 * second run would overwrite the frames of the first. A program that has a tail call keeps its
 * frames on the thread's own stack (see check_max_stack_depth() in the verifier). So each ends in
 * a tail call into an empty table, which does nothing.
 */
#pragma once

#include "bpf/core/work.h"

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
	__uint(max_entries, 1);
} no_programs __weak SEC(".maps");

/* Declares the program `name`, which calls `handle` with the probed thread's registers. */
#define UPROBE_PROGRAM(name, handle)                                                               \
	SEC("uprobe")                                                                              \
	int name(struct pt_regs *registers)                                                        \
	{                                                                                          \
		handle(registers);                                                                 \
		bpf_tail_call(registers, &no_programs, 0);                                         \
		return 0;                                                                          \
	}

/* Claims a work area for such a program, or returns NULL and counts the event as lost. */
static __always_inline struct work *work_begin_in_probe(void)
{
	__u32 index = work_claim_for_probe();
	struct work *work = bpf_map_lookup_elem(&works, &index);

	if (work)
		work->holds_no_lock = true;
	return work;
}
