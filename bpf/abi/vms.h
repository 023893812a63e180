/*
 * A language's virtual machine. User space finds the layout of its structures, and installs that in
 * a table. Each machine has a reader in a header of its own, and this one chooses among them.
 */
#pragma once

#include "bpf/abi/answers.h"
#include "bpf/abi/arch.h"
#include "bpf/abi/cpython.h"
#include "bpf/abi/hotspot.h"
#include "bpf/abi/v8.h"

enum vm_kind {
	VM_NONE,
	VM_CPYTHON,
	VM_HOTSPOT,
	VM_V8,
};

struct vm_layout {
	__u16 kind;
	__u16 block_distance; /* from libc's control block up to the thread pointer */
	/*
	 * CPython and HotSpot keep a thread's state under a pthread key, which is never cleared as
	 * a thread-local pointer is. Its slot is at an offset in libc's control block, or in a
	 * table there. CPython 3.15 has a thread-local pointer that lasts, so its block is that
	 * data. V8's frames are read without any such state.
	 */
	__u16 table_offset; /* NO_FIELD if the slot is in the block itself */
	__u16 slot_offset;
	union {
		struct cpython_layout cpython;
		struct hotspot_layout hotspot;
		struct v8_layout v8;
	};
};

#define VM_SETS 512
#define VM_WAYS 4

struct vm_set {
	__u64 installed; /* how many layouts this set has ever been given */
	struct {
		__u64 salted_image;
		struct vm_layout layout;
	} ways[VM_WAYS];
};

/* Returns the address of the thread's PyThreadState or JavaThread, or 0 if it has none. */
ABI_INLINE __u64 vm_thread_state(const struct vm_layout *layout, __u64 thread_pointer,
				 rule_reader read, void *memory)
{
	__u64 block = thread_pointer - layout->block_distance;
	__u64 table, state;

	if (layout->kind == VM_V8)
		return 0;
	table = layout->table_offset == NO_FIELD ? block
						 : read(memory, block + layout->table_offset);
	state = read(memory, table + layout->slot_offset);
	if (state && layout->kind == VM_HOTSPOT &&
	    read(memory, state) != layout->hotspot.thread_vtable)
		return 0;
	return state;
}

/*
 * Finds the object behind a futex wait on `word`, by a thread with this state and stack pointer. It
 * leaves awaited->address 0 if there is none.
 */
ABI_INLINE void vm_awaited(const struct vm_layout *layout, __u64 state, __u64 word, __u64 sp,
			   struct awaited *awaited, rule_reader read, void *memory)
{
	*awaited = (struct awaited){ 0 };
	if (state && layout->kind == VM_HOTSPOT)
		hotspot_awaited(&layout->hotspot, state, awaited, read, memory);
	if (state && layout->kind == VM_CPYTHON)
		cpython_awaited(&layout->cpython, word, sp, awaited, read, memory);
}

/* Above these bits, the ZGC of older JVMs has colours that change while the object stays. */
#define AWAITED_ADDRESS_BITS 42

ABI_INLINE __u64 awaited_id(__u64 image, const struct awaited *awaited)
{
	return hash_mix(hash_mix(image + awaited->hint, awaited->class),
			awaited->address % (1ULL << AWAITED_ADDRESS_BITS)) |
	       1;
}

ABI_INLINE __u32 awaited_flags(const struct awaited *awaited)
{
	return WAIT_FOR_OBJECT | (awaited->rechecks ? WAIT_RECHECKS : 0);
}
