#include "bpf/user_memory.h"

/* A read fails as a whole, so it stops at the end of the page. */
GLOBAL __u64 user_read_word(struct work *work, struct window *window, __u64 address)
{
	__u64 offset;

	if (!work || !window || address % sizeof(__u64))
		return 0;
	offset = address - work->window_address;
	if (offset >= work->window_bytes) {
		__u64 size_bytes = SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES;

		if (size_bytes > work->reach_bytes)
			size_bytes = work->reach_bytes;
		barrier_var(size_bytes);
		if (size_bytes > WINDOW_BYTES)
			size_bytes = WINDOW_BYTES;
		bpf_probe_read_user(window, size_bytes, (const void *)address);
		work->window_address = address;
		work->window_bytes = size_bytes;
		offset = 0;
	}
	return window->words[offset / sizeof(__u64) % (WINDOW_BYTES / sizeof(__u64))];
}
