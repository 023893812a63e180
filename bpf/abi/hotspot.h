/*
 * Reads the object that a thread of a HotSpot JVM waits for. That is the object of its pending
 * monitor if it has one, and else the parkBlocker of its java.lang.Thread. Callers go through
 * vms.h, and vm_memory.h says what a read may return.
 */
#pragma once

#include "bpf/abi/vm_memory.h"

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

/* Returns the object that a field of another object refers to, or 0 for null. */
ABI_INLINE __u64 hotspot_reference(const struct hotspot_layout *layout, __u64 field,
				   rule_reader read, void *memory)
{
	__u64 reference = vm_field(read, memory, field);

	if (!layout->has_narrow_references)
		return hotspot_uncolour(layout, reference);
	reference = (__u32)reference;
	return reference ? layout->reference_base + (reference << layout->reference_shift) : 0;
}

/* Returns the object that a field of one of the JVM's own structures refers to. */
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
	awaited->rechecks = monitor != 0;
	awaited->class = object ? hotspot_class(layout, object, read, memory) : 0;
	awaited->address = awaited->class ? object : 0;
}
