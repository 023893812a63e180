/*
 * The current task's *script*: the frames that an interpreter keeps apart from the native stack.
 * The unwinder asks for them here, and bpf/runtimes provides them.
 */
#pragma once

#include "bpf/threads/user_memory.h"

/*
 * Fills in work->scripted, and mixes it into work->hash. A brief script is only for vm_mark().
 * Returns false if the task has no interpreted frames.
 */
int vm_read_script(struct work *work, struct user_buffer *buffer, int is_brief);

__u64 vm_read_mark(struct work *work);

/*
 * One native frame runs any number of Python functions, so the stack pointer does not tell their
 * stacks apart. This hash of the innermost few does.
 */
static __always_inline __u64 vm_mark(struct work *work)
{
	return control.has_vms ? vm_read_mark(work) : 0;
}
