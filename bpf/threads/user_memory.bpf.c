/*
 * Serves reads of user words from a buffer. A word that is not in it starts a new read at that
 * address, since one call of the helper for many words costs less than one for each.
 */
#include "bpf/threads/user_memory.h"

/* A read fails as a whole, so it stops at the end of the page. */
GLOBAL __u64 user_read_word(struct work *work, struct user_buffer *buffer, __u64 address)
{
	__u64 offset;

	if (!work || !buffer || address % sizeof(__u64))
		return 0;
	offset = address - work->buffer_address;
	if (offset >= work->buffer_bytes) {
		__u64 size_bytes = SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES;

		if (size_bytes > work->reach_bytes)
			size_bytes = work->reach_bytes;
		barrier_var(size_bytes);
		if (size_bytes > BUFFER_BYTES)
			size_bytes = BUFFER_BYTES;
		bpf_probe_read_user(buffer, size_bytes, (const void *)address);
		work->buffer_address = address;
		work->buffer_bytes = size_bytes;
		offset = 0;
	}
	return buffer->words[offset / sizeof(__u64) % (BUFFER_BYTES / sizeof(__u64))];
}
