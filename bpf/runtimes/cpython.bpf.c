/*
 * Reads the current task's Python frames, as stacks/scripts.h asks. The reader is abi/cpython.h.
 * This file only drives it, with each step in a global function, so that the verifier checks a step
 * once and not for each frame.
 */
#include "bpf/runtimes/vm.h"
#include "bpf/stacks/scripts.h"

/* A mark is a hash of this many of the innermost frames. */
#define MARKED_FRAMES 4

GLOBAL int cpython_begin_script(struct work *work, struct user_buffer *buffer, int is_brief)
{
	struct reader reader = { work, buffer };

	if (!work || work->vm.kind != VM_CPYTHON)
		return false;
	work->script_cursor =
		cpython_begin(&work->vm.cpython, work->vm_state, read_user_word, &reader);
	work->script_cursor.is_brief = is_brief;
	work->scripted.script.depth = 0;
	return true;
}

GLOBAL int cpython_step_script(struct work *work, struct user_buffer *buffer, __u32 most_frames)
{
	struct reader reader = { work, buffer };
	const struct script_frame *frame;
	struct script *script;

	if (!work)
		return false;
	script = &work->scripted.script;
	if (script->depth >= most_frames ||
	    !cpython_step(&work->vm.cpython, &work->script_cursor, script, read_user_word, &reader))
		return false;
	frame = &script->frames[(script->depth - 1) % SCRIPT_FRAMES];
	if (script->depth)
		work->hash = hash_mix(work->hash + frame->code,
				      (__u64)frame->check << 32 | frame->position);
	return true;
}

GLOBAL int vm_read_script(struct work *work, struct user_buffer *buffer, int is_brief)
{
	__u32 most_frames = is_brief ? MARKED_FRAMES : config.max_frames;

	if (!work || !vm_find(work, buffer) || !cpython_begin_script(work, buffer, is_brief))
		return false;
		/*
		 * Some steps pass over shims, and add no frame, so there are more steps than
		 * frames.
		 */
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < SCRIPT_FRAMES + SCRIPT_FRAMES / 2; i++)
		if (!cpython_step_script(work, buffer, most_frames))
			break;
	work->scripted.script.is_cut = work->script_cursor.frame != 0;
	return work->scripted.script.depth != 0;
}

GLOBAL __u64 vm_read_mark(struct work *work)
{
	struct user_buffer *buffer;

	if (!work)
		return 0;
	if (work->script_mark)
		return work->script_mark;
	buffer = user_buffer(work);
	work->hash = 0;
	if (buffer)
		vm_read_script(work, buffer, true);
	work->script_mark = work->hash | 1;
	return work->script_mark;
}
