/*
 * Tells which JavaScript function a frame of V8 runs. Interpreted, baseline and optimised frames
 * all keep a frame pointer, with the context and the function just below it. V8's other frames have
 * a small integer in place of the context. vm_memory.h says what a read may return.
 */
#pragma once

#include "bpf/abi/vm_memory.h"

/* These are offsets from a frame pointer. */
#define V8_FRAME_CONTEXT (-8)
#define V8_FRAME_FUNCTION (-16)

/* A reference to an object is its address plus this tag. */
#define V8_OBJECT_TAG 1
#define V8_OBJECT_TAG_MASK 7
/* An object's first word refers to its map, which has the 16 bits of its type here. */
#define V8_MAP_TYPE 12

struct v8_layout {
	__u16 first_function_type;
	__u16 last_function_type;
	/* A closure's SharedFunctionInfo, which all closures of one function have in common. */
	__u16 function_shared;
	__u16 shared_name;
};

ABI_INLINE int v8_is_object(__u64 value)
{
	return (value & V8_OBJECT_TAG_MASK) == V8_OBJECT_TAG;
}

/*
 * Returns the label of a frame that has these two words, or 0 if it runs no function. The label has
 * the SharedFunctionInfo, as that seldom moves, while a closure may move at any collection.
 */
ABI_INLINE __u64 v8_label(const struct v8_layout *layout, __u64 context, __u64 function,
			  rule_reader read, void *memory)
{
	__u64 map, shared;
	__u16 type;

	if (!v8_is_object(context) || !v8_is_object(function))
		return 0;
	map = read(memory, function - V8_OBJECT_TAG);
	if (!v8_is_object(map))
		return 0;
	type = vm_field(read, memory, map - V8_OBJECT_TAG + V8_MAP_TYPE);
	if (type < layout->first_function_type || type > layout->last_function_type)
		return 0;
	shared = read(memory, function - V8_OBJECT_TAG + layout->function_shared);
	return v8_is_object(shared) && !(shared >> FRAME_ADDRESS_BITS) ? FRAME_METHOD | shared : 0;
}

/* A function that has only begun has not pushed its two words, and what lies there is stale. */
ABI_INLINE int v8_has_pushed_function(const struct cursor *at)
{
	return at->fp >= at->sp - V8_FRAME_FUNCTION;
}
