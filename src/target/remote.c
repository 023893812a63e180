/* Fetches the process's memory in chunks, and serves the reads from a bounded cache of them. */
#include "target/remote.h"

#include <unistd.h>

#include "bpf/abi/arch.h"
#include "target/peek.h"

/* A read is handed to another thread, so its cost hardly depends on its size. */
#define CHUNK_BYTES 16384
#define DIRECT_CHUNK_BYTES 4096
#define MOST_CHUNKS 256
#define READS_PER_FETCH 2000

struct remote {
	uint32_t tid;
	int memory_fd; /* -1 unless it is direct */
	size_t chunk_bytes;
	uint64_t reads_left;
	GHashTable *chunks; /* by address; NULL for one that could not be read */
};

struct remote *remote_create(uint32_t tid)
{
	struct remote *remote = g_new(struct remote, 1);

	*remote = (struct remote){ tid, -1, CHUNK_BYTES, UINT64_MAX,
				   g_hash_table_new_full(NULL, NULL, NULL, g_free) };
	return remote;
}

struct remote *remote_create_direct(int memory_fd)
{
	struct remote *remote = remote_create(0);

	remote->memory_fd = memory_fd;
	remote->chunk_bytes = DIRECT_CHUNK_BYTES;
	return remote;
}

void remote_destroy(struct remote *remote)
{
	g_hash_table_unref(remote->chunks);
	g_free(remote);
}

void remote_allow(struct remote *remote, uint64_t reads)
{
	remote->reads_left = reads;
}

bool remote_is_spent(const struct remote *remote)
{
	return !remote->reads_left;
}

static bool fetch(const struct remote *remote, uint64_t start, void *chunk)
{
	if (remote->memory_fd < 0)
		return peek_memory(remote->tid, start, chunk, remote->chunk_bytes);
	return pread(remote->memory_fd, chunk, remote->chunk_bytes, (off_t)start) ==
	       (ssize_t)remote->chunk_bytes;
}

static const char *chunk_at(struct remote *remote, uint64_t start)
{
	void *chunk;

	if (!arch_is_user_address(start) || !remote->reads_left)
		return NULL;
	remote->reads_left--;
	if (g_hash_table_lookup_extended(remote->chunks, GSIZE_TO_POINTER(start), NULL, &chunk))
		return chunk;
	if (g_hash_table_size(remote->chunks) == MOST_CHUNKS)
		g_hash_table_remove_all(remote->chunks);
	remote->reads_left -= MIN(remote->reads_left, READS_PER_FETCH);
	chunk = g_malloc(remote->chunk_bytes);
	if (!fetch(remote, start, chunk))
		g_clear_pointer(&chunk, g_free);
	g_hash_table_insert(remote->chunks, GSIZE_TO_POINTER(start), chunk);
	return chunk;
}

bool remote_read(struct remote *remote, uint64_t address, void *buffer, size_t size_bytes)
{
	for (size_t done = 0; done < size_bytes;) {
		uint64_t offset = (address + done) % remote->chunk_bytes;
		size_t part_bytes = MIN(size_bytes - done, remote->chunk_bytes - offset);
		const char *chunk = chunk_at(remote, address + done - offset);

		if (!chunk) {
			memset(buffer, 0, size_bytes);
			return false;
		}
		memcpy((char *)buffer + done, chunk + offset, part_bytes);
		done += part_bytes;
	}
	return true;
}

uint64_t remote_number(struct remote *remote, uint64_t address, size_t size_bytes)
{
	uint64_t number = 0;

	remote_read(remote, address, &number, MIN(size_bytes, sizeof(number)));
	return GUINT64_FROM_LE(number);
}

__u64 remote_word(void *memory, __u64 address)
{
	return remote_number(memory, address, sizeof(uint64_t));
}

char *remote_string(struct remote *remote, uint64_t address, size_t most_bytes)
{
	g_autoptr(GString) text = g_string_new(NULL);
	char byte;

	while (text->len < most_bytes && remote_read(remote, address + text->len, &byte, 1)) {
		if (!byte)
			return g_strdup(text->str);
		g_string_append_c(text, byte);
	}
	return NULL;
}
