/*
 * What both sides know of a language's virtual machine. User space finds the layout of its
 * structures. With that, the kernel side reads a thread that runs, and user space one that sleeps.
 *
 * All that is read may be garbage, and a word that cannot be read is 0.
 */
#pragma once

#include "bpf/abi/answers.h"
#include "bpf/abi/records.h"
#include "bpf/abi/arch.h"

#define NO_FIELD 0xffff

enum vm_kind {
	VM_NONE,
	VM_CPYTHON,
	VM_HOTSPOT,
};

/* Offsets in PyThreadState, in a C frame (3.10 to 3.12), a frame, a code object and a string. */
struct cpython_layout {
	__u16 state_frame;
	__u16 state_cframe;
	__u16 cframe_frame;
	__u16 cframe_previous;
	__u16 frame_previous;
	__u16 frame_code;
	__u16 frame_position;
	__u16 frame_entry; /* a byte; with NO_FIELD, each frame has a call of the interpreter */
	__u16 code_line;
	__u16 code_file;
	__u16 code_name;
	__u16 string_hash;
	__u8 least_entry; /* from this value of that byte, C has called the interpreter here */
	__u8 has_shims;	  /* such a frame lies on the native stack, and runs no function */
	__u8 position_is_pointer;
	__u8 has_parking_lot;
};

struct hotspot_layout {
	__u64 thread_vtable; /* the JVM's other threads have other classes */
	__u64 reference_base;
	__u16 thread_monitor;
	__u16 thread_object;
	__u16 monitor_object;
	__u16 object_blocker; /* in a java.lang.Thread */
	__u8 reference_shift;
	__u8 has_narrow_references;
	__u8 has_coloured_references; /* generational ZGC */
	__u8 thread_has_handle;
	__u8 monitor_has_handle;
	__u8 class_offset; /* the class is these bits of the word there */
	__u8 class_shift;
	__u8 class_bits;
};

struct vm_layout {
	__u16 kind;
	__u16 block_distance; /* from libc's control block up to the thread pointer */
	/*
	 * Both keep a thread's state under a pthread key, which is never cleared as a thread-local
	 * pointer is. Its slot is at an offset in libc's control block, or in a table there.
	 */
	__u16 table_offset; /* or NO_FIELD */
	__u16 slot_offset;
	union {
		struct cpython_layout cpython;
		struct hotspot_layout hotspot;
	};
};

#define VM_SETS 512
#define VM_WAYS 4

struct vm_set {
	__u64 installed; /* how many, ever */
	struct {
		__u64 salted_image;
		struct vm_layout layout;
	} ways[VM_WAYS];
};

/* The low bits are those of a field that need not be aligned as a word is. */
ABI_INLINE __u64 vm_field(rule_reader read, void *memory, __u64 address)
{
	return read(memory, address & -sizeof(__u64)) >> address % sizeof(__u64) * 8;
}

/* Its PyThreadState or JavaThread, or 0. */
ABI_INLINE __u64 vm_thread_state(const struct vm_layout *layout, __u64 thread_pointer,
				 rule_reader read, void *memory)
{
	__u64 block = thread_pointer - layout->block_distance;
	__u64 table = layout->table_offset == NO_FIELD ? block
						       : read(memory, block + layout->table_offset);
	__u64 state = read(memory, table + layout->slot_offset);

	if (state && layout->kind == VM_HOTSPOT &&
	    read(memory, state) != layout->hotspot.thread_vtable)
		return 0;
	return state;
}

/* ---- CPython ---- */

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

ABI_INLINE __u32 cpython_check(const struct cpython_layout *layout, __u64 code, rule_reader read,
			       void *memory)
{
	__u64 hash = hash_mix(1, (__u32)vm_field(read, memory, code + layout->code_line));

	hash = hash_mix(hash, read(memory, code + layout->code_file));
	/* A name is interned, so its hash has been worked out. */
	return hash_mix(hash,
			read(memory, read(memory, code + layout->code_name) + layout->string_hash));
}

/* Adds the cursor's frame to the script, and moves to its caller. False at the end. */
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
		if (script->depth)
			script->frames[(script->depth - 1) % SCRIPT_FRAMES].anchor = address | 1;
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

/* The object that a thread waits for, on a futex word of its own. */
struct awaited {
	__u64 address; /* 0: none */
	__u64 class;
	__u32 hint;
};

/* A struct wait_entry of Python/parking_lot.c, from its semaphore. It is on the waiter's stack. */
#define PARKED_ADDRESS (-8)
#define PARKED_NEXT 32
#define PARKED_PREVIOUS 40
#define PARKED_IS_WOKEN 48
#define PARKED_MOST_DEPTH_BYTES 4096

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

/* ---- HotSpot ---- */

/*
 * Generational ZGC keeps a reference's colour in its low 16 bits. Where the address overlaps them,
 * one of bits 12 to 15 is set, and the address begins just above that bit.
 */
ABI_INLINE __u64 hotspot_uncolour(const struct hotspot_layout *layout, __u64 reference)
{
	__u64 shift = !ARCH_ZGC_ADDRESS_OVERLAPS_COLOUR ? 16
		      : reference & 1 << 12		? 13
		      : reference & 1 << 13		? 14
		      : reference & 1 << 14		? 15
							: 16;

	return layout->has_coloured_references ? reference >> shift : reference;
}

/* The object that a field of another refers to. */
ABI_INLINE __u64 hotspot_reference(const struct hotspot_layout *layout, __u64 field,
				   rule_reader read, void *memory)
{
	__u64 reference = vm_field(read, memory, field);

	if (!layout->has_narrow_references)
		return hotspot_uncolour(layout, reference);
	reference = (__u32)reference;
	return reference ? layout->reference_base + (reference << layout->reference_shift) : 0;
}

/* The same for a field of one of the JVM's own structures. */
ABI_INLINE __u64 hotspot_root(const struct hotspot_layout *layout, __u64 field, int is_handle,
			      rule_reader read, void *memory)
{
	__u64 root = read(memory, field);

	return hotspot_uncolour(layout, is_handle ? read(memory, root) : root);
}

ABI_INLINE __u64 hotspot_class(const struct hotspot_layout *layout, __u64 object, rule_reader read,
			       void *memory)
{
	return read(memory, object + layout->class_offset) >> layout->class_shift &
	       ~0ULL >> (64 - layout->class_bits);
}

ABI_INLINE void hotspot_awaited(const struct hotspot_layout *layout, __u64 thread,
				struct awaited *awaited, rule_reader read, void *memory)
{
	__u64 monitor = read(memory, thread + layout->thread_monitor), object;

	if (monitor) {
		object = hotspot_root(layout, monitor + layout->monitor_object,
				      layout->monitor_has_handle, read, memory);
	} else {
		object = hotspot_root(layout, thread + layout->thread_object,
				      layout->thread_has_handle, read, memory);
		object = hotspot_reference(layout, object + layout->object_blocker, read, memory);
	}
	awaited->hint = monitor ? HINT_JAVA_MONITOR : HINT_JAVA_BLOCKER;
	awaited->class = object ? hotspot_class(layout, object, read, memory) : 0;
	awaited->address = awaited->class ? object : 0;
}

/* ---- Both ---- */

/* For a thread with this state and stack pointer, in a futex wait on `word`. */
ABI_INLINE void vm_awaited(const struct vm_layout *layout, __u64 state, __u64 word, __u64 sp,
			   struct awaited *awaited, rule_reader read, void *memory)
{
	*awaited = (struct awaited){ .hint = HINT_PYTHON_MUTEX };
	if (state && layout->kind == VM_HOTSPOT)
		hotspot_awaited(&layout->hotspot, state, awaited, read, memory);
	else if (state && layout->cpython.has_parking_lot)
		awaited->address = cpython_parked_on(word, sp, read, memory);
}

/* Above these, the ZGC of older JVMs has colours that change while the object stays. */
#define AWAITED_ADDRESS_BITS 42

ABI_INLINE __u64 awaited_id(__u64 image, const struct awaited *awaited)
{
	return hash_mix(hash_mix(image + awaited->hint, awaited->class),
			awaited->address % (1ULL << AWAITED_ADDRESS_BITS)) |
	       1;
}

ABI_INLINE __u32 awaited_flags(const struct awaited *awaited)
{
	return WAIT_FOR_OBJECT | (awaited->hint == HINT_JAVA_MONITOR ? WAIT_RECHECKS : 0);
}
