/*
 * Reads from a live process without stopping it. These take the process's mmap_lock, which may be
 * the very lock that it is stuck on, so each gives up after a deadline; after that, calls for the
 * same process fail at once for as long as the first is still stuck.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether a read from this thread's process has passed its deadline, and is still waiting. */
bool peek_is_stuck(uint32_t tid);

/* The text of /proc/PID/maps, which the caller frees; NULL if it cannot be had. */
char *peek_maps(uint32_t pid);
/* Likewise, the first word of its command line, which a server may have made its title. */
char *peek_title(uint32_t pid);

/*
 * Copies parts of memory, all of one size, one after another into the buffer. That costs little
 * more than one part does. Pages that cannot be read become zero. False if none could be.
 */
bool peek_parts(uint32_t tid, const uint64_t *addresses, uint32_t count, void *buffer,
		size_t part_bytes);

static inline bool peek_memory(uint32_t tid, uint64_t address, void *buffer, size_t size_bytes)
{
	return peek_parts(tid, &address, 1, buffer, size_bytes);
}

/* An O_PATH descriptor for the file mapped at exactly this range, even if deleted; or -1. */
int peek_mapped_file(uint32_t pid, uint64_t start, uint64_t end);
