/*
 * Recognises a kernel stack without unwinding it. When a stack is taken, the words above the stack
 * pointer that hold its return addresses are marked. A later stack is taken to be the same if the
 * words at those marks have the same hash.
 */
#include "bpf/stacks/switch_stacks.h"

#define BUFFER_WORDS (BUFFER_BYTES / sizeof(__u64))
/* Only this many of a stack's frames are looked for. The outer ones lie beyond the buffer. */
#define SOUGHT_FRAMES 20

/* The scheduler's hook reads no user memory into the spare buffer, so that is free. */
static __always_inline void read_stack_top(struct work *work, __u64 sp, __u64 size_bytes)
{
	barrier_var(size_bytes);
	if (size_bytes > BUFFER_BYTES)
		size_bytes = BUFFER_BYTES;
	bpf_probe_read_kernel(work->spare_buffer.words, size_bytes, (const void *)sp);
	/* Unused marks point at this word, which is a hook's argument and no return address. */
	work->spare_buffer.words[0] = 0;
}

static __always_inline __u64 return_address_at(const struct work *work, __u64 index)
{
	barrier_var(index);
	return arch_kernel_return_address(work->spare_buffer.words[index % BUFFER_WORDS]);
}

static __always_inline __u32 hash_marked_words(const struct work *work,
					       const struct kernel_site *site)
{
	__u64 hash = 0;

#pragma clang loop unroll(full)
	for (__u32 i = 0; i < SITE_MARKS; i++)
		hash = hash * 31 + return_address_at(work, site->marks[i]);
	return hash_mix(0, hash) >> 32;
}

GLOBAL __u64 switch_stacks_recognise(struct work *work, __u64 key, __u64 sp)
{
	const struct recent_stacks *recent = work ? recent_slot(work, key) : NULL;

	if (!work || !recent || !recent->taken_ns)
		return 0;
	read_stack_top(work, sp, (recent->site.marks[SITE_MARKS - 1] + 1) * sizeof(__u64));
	return hash_marked_words(work, &recent->site) == recent->check ? recent->site.stack : 0;
}

/*
 * Marks the word if it is one of the stack's return addresses. Those of the kernel's entry code do
 * not count, as a gap of random size lies before them.
 */
GLOBAL int switch_stacks_mark(struct work *work, struct kernel_site *site, __u32 index)
{
	__u64 word;

	if (!work || !site)
		return 0;
	word = return_address_at(work, index);
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < SOUGHT_FRAMES && is_below(i + ARCH_ENTRY_FRAMES, work->stack.depth);
	     i++) {
		if (work->stack.frames[i] == word) {
			site->marks[work->hash++ % SITE_MARKS] = index;
			site->marks[SITE_MARKS - 1] = index;
			break;
		}
	}
	return 0;
}

GLOBAL int switch_stacks_remember(struct work *work, __u64 key, __u64 sp, __u64 kernel_stack)
{
	__u64 size_bytes = address_of(arch_user_registers(bpf_get_current_task_btf())) - sp;
	struct recent_stacks *recent = work ? recent_slot(work, key) : NULL;

	if (!work || !recent || !kernel_stack)
		return 0;
	read_stack_top(work, sp, size_bytes);
	recent->site = (struct kernel_site){ .stack = kernel_stack };
	/* The count of marks is kept in the work area, where the verifier does not follow it. */
	work->hash = 0;
#pragma clang loop unroll(disable)
	for (__u32 i = 0;
	     i < BUFFER_WORDS && is_below(i * sizeof(__u64), size_bytes) && work->hash < SITE_MARKS;
	     i++)
		switch_stacks_mark(work, &recent->site, i);
	recent->check = hash_marked_words(work, &recent->site);
	recent->taken_ns = work->hash ? work->now_ns : 0;
	return 0;
}
