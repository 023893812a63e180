/*
 * Searches a kernel stack from its top down, a piece at a time, for a word that points to the task
 * and lies beside a list link that is in use.
 */
#include "bpf/waits/queue_entry.h"

/*
 * These make 3 KB, for a system call's first few frames and the random gap of up to 1 KB above
 * them.
 */
#define SEARCHED_PIECES 6
#define PIECE_BYTES (KERNEL_WORDS * sizeof(__u64))

/* Earlier calls have left entries behind, but no list leads back to those. */
GLOBAL __u64 queue_entry_search(struct work *work, __u64 task, __u64 piece, __s64 link_offset)
{
	if (!work || bpf_probe_read_kernel(work->kernel_words, PIECE_BYTES, (const void *)piece))
		return 0;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < KERNEL_WORDS; i++) {
		__u64 link = piece + i * sizeof(__u64) + link_offset, next;

		if (work->kernel_words[i] != task)
			continue;
		next = link_next(link);
		if (next != link && link_previous(next) == link)
			return link;
	}
	return 0;
}

GLOBAL __u64 queue_entry_find(struct work *work, __u64 task, __u64 stack_top, __s64 link_offset)
{
	__u64 link = 0;

#pragma clang loop unroll(disable)
	for (__u32 i = 1; i <= SEARCHED_PIECES && !link; i++)
		link = queue_entry_search(work, task, stack_top - i * PIECE_BYTES, link_offset);
	return link;
}
