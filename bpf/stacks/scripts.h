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

/* V8 keeps its frames on the native stack. This holds only after vm_read_script(). */
static __always_inline bool vm_is_v8(const struct work *work)
{
	return control.has_vms && work->vm.kind == VM_V8;
}

/* Returns the label of the JavaScript function whose frame this is, or 0. */
__u64 vm_label_frame(struct work *work, struct user_buffer *buffer, __u64 fp);

/*
 * A copy of a stack refers to closures, which may have moved by the time that it is unwound. So
 * this fills in work->scripted with the labels of the frames from the cursor on, each with its fp
 * as its anchor. Returns false if there are none.
 */
int vm_note_labels(struct work *work, struct user_buffer *buffer);

__u64 vm_read_mark(struct work *work);

/*
 * One native frame runs any number of Python functions, so the stack pointer does not tell their
 * stacks apart. This hash of the innermost few does.
 */
static __always_inline __u64 vm_mark(struct work *work)
{
	return control.has_vms ? vm_read_mark(work) : 0;
}
