/*
 * Labels the current task's JavaScript frames, as stacks/scripts.h asks. The reader is abi/v8.h.
 */
#include "bpf/stacks/scripts.h"

/* The heap is read a word at a time, so that the buffer keeps its part of the stack. */
static __always_inline __u64 read_heap(void *buffer, __u64 address)
{
	return user_read_single(buffer, address);
}

GLOBAL __u64 vm_label_frame(struct work *work, struct user_buffer *buffer, __u64 fp)
{
	__u64 function, context, label;

	if (!work || !buffer)
		return 0;
	function = user_read_word(work, buffer, fp + V8_FRAME_FUNCTION);
	context = user_read_word(work, buffer, fp + V8_FRAME_CONTEXT);
	label = v8_label(&work->vm.v8, context, function, read_heap, buffer);
	/* Another function may get this address, but hardly with its name at the same one too. */
	if (label)
		work->hash += read_heap(buffer, label - FRAME_METHOD - V8_OBJECT_TAG +
							work->vm.v8.shared_name);
	return label;
}

GLOBAL int v8_note_frame(struct work *work, struct user_buffer *buffer)
{
	struct script *script;
	__u64 fp, label;
	__u32 depth;

	if (!work)
		return false;
	script = &work->scripted.script;
	fp = work->script_fp;
	label = vm_label_frame(work, buffer, fp);
	depth = script->depth;
	if (label) {
		script->frames[depth % SCRIPT_FRAMES] =
			(struct script_frame){ .code = label, .anchor = fp };
		script->depth = depth + 1;
	}
	work->script_fp = user_read_word(work, buffer, fp);
	return work->script_fp > fp;
}

/* Node's own C++ keeps frame pointers too, so the chain as a rule leads through it. */
GLOBAL int vm_note_labels(struct work *work, struct user_buffer *buffer)
{
	if (!work)
		return false;
	work->scripted.script.depth = work->scripted.script.is_cut = 0;
	work->script_fp = work->cursor.fp;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < SCRIPT_FRAMES; i++)
		if (!v8_note_frame(work, buffer))
			break;
	return work->scripted.script.depth != 0;
}
