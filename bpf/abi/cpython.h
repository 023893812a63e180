/*
 * Reads a CPython thread's frames, and the mutex that it waits for.
 *
 * cpython_begin() makes a cursor from the thread's state, and each cpython_step() follows one link
 * of the chain of frames. Offsets differ between versions, so all come from a layout that user
 * space has found. Callers go through vms.h, and vm_memory.h says what a read may return.
 */
#pragma once

#include "bpf/abi/vm_memory.h"

/*
 * These are offsets in PyThreadState, in a C frame (3.10 to 3.12), and in a frame, a code object
 * and a string.
 */
struct cpython_layout {
	__u16 state_frame;
	__u16 state_cframe;
	__u16 cframe_frame;
	__u16 cframe_previous;
	__u16 frame_previous;
	__u16 frame_code;
	__u16 frame_position;
	/* This field is one byte. With NO_FIELD, each frame has its own call of the interpreter. */
	__u16 frame_entry;
	__u16 code_line;
	__u16 code_file;
	__u16 code_name;
	__u16 string_hash;
	/*
	 * From this value of that byte up, the frame is one at which C has called the interpreter.
	 */
	__u8 least_entry;
	__u8 has_shims; /* Such an entry frame lies on the native stack, and runs no function. */
	__u8 position_is_pointer;
	__u8 has_parking_lot;
};

struct cpython_cursor {
	__u64 frame;
	__u64 cframe;
	__u64 is_brief; /* there are no anchors, and only the innermost frame has a check */
};

/* From 3.14, the low bits of a frame's references are tags. */
#define CPYTHON_TAG_MASK 3ULL

ABI_INLINE struct cpython_cursor cpython_begin(const struct cpython_layout *layout, __u64 state,
					       rule_reader read, void *memory)
{
	struct cpython_cursor at = { 0 };

	if (layout->state_frame != NO_FIELD)
		at.frame = read(memory, state + layout->state_frame);
	if (layout->state_cframe != NO_FIELD)
		at.cframe = read(memory, state + layout->state_cframe);
	if (layout->cframe_frame != NO_FIELD)
		at.frame = read(memory, at.cframe + layout->cframe_frame);
	return at;
}

/* Hashes a code object's line, file and name, to tell it from a later one at its address. */
ABI_INLINE __u32 cpython_check(const struct cpython_layout *layout, __u64 code, rule_reader read,
			       void *memory)
{
	__u64 hash = hash_mix(1, (__u32)vm_field(read, memory, code + layout->code_line));

	hash = hash_mix(hash, read(memory, code + layout->code_file));
	/* A name is interned, so its hash has been worked out. */
	return hash_mix(hash,
			read(memory, read(memory, code + layout->code_name) + layout->string_hash));
}

/* Adds the cursor's frame to the script, and moves to its caller. Returns false at the end. */
ABI_INLINE int cpython_step(const struct cpython_layout *layout, struct cpython_cursor *at,
			    struct script *script, rule_reader read, void *memory)
{
	struct script_frame *frame = &script->frames[script->depth % SCRIPT_FRAMES];
	__u64 address = at->frame;
	int is_entry;

	if (!address || script->depth >= SCRIPT_FRAMES)
		return 0;
	frame->code = read(memory, address + layout->frame_code) & ~CPYTHON_TAG_MASK;
	at->frame = read(memory, address + layout->frame_previous);
	is_entry =
		layout->frame_entry == NO_FIELD ||
		(__u8)vm_field(read, memory, address + layout->frame_entry) >= layout->least_entry;
	if (is_entry && layout->has_shims) {
		frame = &script->frames[(script->depth - 1) % SCRIPT_FRAMES];
		/* From 3.15, one more lies under the outermost, and is not on the native stack. */
		if (script->depth && !frame->anchor)
			frame->anchor = address | 1;
		return 1;
	}
	frame->position = read(memory, address + layout->frame_position);
	if (layout->position_is_pointer)
		frame->position -= frame->code;
	frame->check = at->is_brief && script->depth
			       ? 0
			       : cpython_check(layout, frame->code, read, memory);
	frame->anchor = is_entry ? at->cframe | ANCHOR_UNKNOWN : 0;
	if (is_entry && at->cframe && !at->is_brief)
		at->cframe = read(memory, at->cframe + layout->cframe_previous);
	script->depth++;
	return 1;
}

/*
 * These are offsets in a struct wait_entry of Python/parking_lot.c, from its semaphore. The entry
 * is on the waiter's stack.
 */
#define PARKED_ADDRESS (-8)
#define PARKED_NEXT 32
#define PARKED_PREVIOUS 40
#define PARKED_IS_WOKEN 48
#define PARKED_MOST_DEPTH_BYTES 4096

/* Returns the address that a thread is parked on, or 0 if `word` is in no such entry. */
ABI_INLINE __u64 cpython_parked_on(__u64 word, __u64 sp, rule_reader read, void *memory)
{
	__u64 address, next;

	if (word - sp > PARKED_MOST_DEPTH_BYTES)
		return 0;
	address = read(memory, word + PARKED_ADDRESS);
	next = read(memory, word + PARKED_NEXT);
	if (next)
		return read(memory, next + sizeof(__u64)) == word + PARKED_NEXT ? address : 0;
	if (read(memory, word + PARKED_PREVIOUS))
		return 0;
	return (__u8)read(memory, word + PARKED_IS_WOKEN) == 1 ? address : 0;
}

ABI_INLINE void cpython_awaited(const struct cpython_layout *layout, __u64 word, __u64 sp,
				struct awaited *awaited, rule_reader read, void *memory)
{
	awaited->hint = HINT_PYTHON_MUTEX;
	/* Python builds a semaphore or a condition from a new lock for each wait. */
	awaited->may_be_fleeting = 1;
	awaited->address = layout->has_parking_lot ? cpython_parked_on(word, sp, read, memory) : 0;
}
