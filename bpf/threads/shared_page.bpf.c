/*
 * The current task's mapping is found by bpf_find_vma(), which only tries for mmap_lock. For
 * another task that helper takes no reference on the address space in most kernels, and so can lock
 * one that has been freed. So another task's tree of mappings is walked here, with reads that
 * cannot fault and with no write. The tree may change meanwhile, so what the walk finds is checked.
 */
#include "bpf/threads/shared_page.h"

/* A pointer to a node of a maple tree has the node's type in its low bits. */
#define NODE_ADDRESS_MASK (~255ULL)
#define NODE_TYPE_SHIFT 3
#define NODE_TYPE_MASK 0xf
/* Even half-full nodes hold over a million mappings at this depth. */
#define MOST_LEVELS 10
#define MOST_PIVOTS 32

static __always_inline __u64 key_in(struct vm_area_struct *area, __u64 address)
{
	__u64 offset = BPF_CORE_READ(area, vm_pgoff) * config.page_bytes + address -
		       BPF_CORE_READ(area, vm_start);

	if (!(BPF_CORE_READ(area, vm_flags) & VM_MAYSHARE))
		return 0;
	return hash_mix((__u64)BPF_CORE_READ(area, vm_file, f_mapping),
			offset / SMALLEST_PAGE_BYTES);
}

static long replace_address_with_key(struct task_struct *task, struct vm_area_struct *area,
				     __u64 *value)
{
	*value = key_in(area, *value);
	return 0;
}

GLOBAL __u64 shared_page_key_of_current(__u64 address)
{
	__u64 value = address;

	if (!config.has_find_vma ||
	    bpf_find_vma(bpf_get_current_task_btf(), address, replace_address_with_key, &value, 0))
		return PAGE_UNKNOWN;
	return value;
}

static __always_inline __u64 node_type(__u64 node)
{
	return node >> NODE_TYPE_SHIFT & NODE_TYPE_MASK;
}

/* The child or the mapping that covers the address. A pivot is the last address of its slot. */
GLOBAL __u64 shared_page_descend(__u64 node, __u64 address)
{
	__u64 pivots = bpf_core_field_offset(struct maple_range_64, pivot);
	__u64 slots = bpf_core_field_offset(struct maple_range_64, slot);
	__u64 at;

	if (node_type(node) == bpf_core_enum_value(enum maple_type, maple_arange_64))
		slots = bpf_core_field_offset(struct maple_arange_64, slot);
	node &= NODE_ADDRESS_MASK;
#pragma clang loop unroll(disable)
	for (at = 0; at < MOST_PIVOTS * sizeof(__u64) && pivots + at < slots; at += sizeof(__u64)) {
		__u64 last = read_kernel_word(node + pivots + at);

		/* A pivot of 0 ends a node that is not full. */
		if (last >= address || (at && !last))
			break;
	}
	return read_kernel_word(node + slots + at);
}

GLOBAL __u64 shared_page_key_of_other(__u64 task, __u64 address)
{
	struct mm_struct *mm = BPF_CORE_READ((struct task_struct *)task, mm);
	struct vm_area_struct *area = NULL;
	__u64 node;

	/* The tree is of another kind before Linux 6.1. */
	if (!bpf_core_field_exists(mm->mm_mt))
		return PAGE_UNKNOWN;
	node = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);
#pragma clang loop unroll(disable)
	for (__u32 level = 0; level < MOST_LEVELS; level++) {
		bool is_leaf =
			node_type(node) == bpf_core_enum_value(enum maple_type, maple_leaf_64);

		node = shared_page_descend(node, address);
		if (is_leaf) {
			area = (struct vm_area_struct *)node;
			break;
		}
	}
	if (!mm || BPF_CORE_READ(area, vm_mm) != mm || address < BPF_CORE_READ(area, vm_start) ||
	    address >= BPF_CORE_READ(area, vm_end))
		return PAGE_UNKNOWN;
	return key_in(area, address);
}
