/*
 * Fetches the process's memory in chunks, and serves the reads from a bounded cache of them. A
 * fetch is handed to another thread, so its cost hardly depends on its size. It therefore brings
 * along the chunks that were used with this one the last time, or else its neighbours.
 */
#include "target/remote.h"

#include <unistd.h>

#include "base/each.h"
#include "bpf/abi/arch.h"
#include "target/peek.h"

#define CHUNK_BYTES 4096
#define NEIGHBOURS 4
#define MOST_FETCHED 32
#define MOST_CHUNKS 1024
#define READS_PER_FETCH 2000
/* A chunk is forgotten once so many readings have had no use for it. */
#define REMEMBERED_READINGS 16

struct chunk {
	uint64_t start;
	uint64_t used_in; /* the number of the last reading that did, or 0 */
	bool is_fetched;  /* in this reading */
	char *bytes;	  /* NULL if it could not be read */
};

struct remote {
	uint32_t tid;
	int memory_fd; /* -1 unless it is direct */
	uint64_t reading;
	uint64_t reads_left;
	GHashTable *chunks; /* by address */
};

static void chunk_free(void *data)
{
	struct chunk *chunk = data;

	g_free(chunk->bytes);
	g_free(chunk);
}

struct remote *remote_create(uint32_t tid)
{
	struct remote *remote = g_new(struct remote, 1);

	*remote = (struct remote){ tid, -1, 1, UINT64_MAX,
				   g_hash_table_new_full(NULL, NULL, NULL, chunk_free) };
	return remote;
}

struct remote *remote_create_direct(int memory_fd)
{
	struct remote *remote = remote_create(0);

	remote->memory_fd = memory_fd;
	return remote;
}

void remote_renew(struct remote *remote, uint32_t tid)
{
	GHashTableIter iterator;
	void *value;

	g_hash_table_iter_init(&iterator, remote->chunks);
	while (g_hash_table_iter_next(&iterator, NULL, &value)) {
		struct chunk *chunk = value;

		if (!chunk->used_in || chunk->used_in + REMEMBERED_READINGS < remote->reading ||
		    (chunk->is_fetched && !chunk->bytes)) {
			g_hash_table_iter_remove(&iterator);
			continue;
		}
		g_clear_pointer(&chunk->bytes, g_free);
		chunk->is_fetched = false;
	}
	remote->tid = tid;
	remote->reading++;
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

static struct chunk *find_chunk(struct remote *remote, uint64_t start)
{
	struct chunk *chunk = g_hash_table_lookup(remote->chunks, GSIZE_TO_POINTER(start));

	if (!chunk) {
		chunk = g_memdup2(&(struct chunk){ .start = start }, sizeof(*chunk));
		g_hash_table_insert(remote->chunks, GSIZE_TO_POINTER(start), chunk);
	}
	return chunk;
}

/* Lists the chunk itself, and those that are worth fetching with it. Returns how many. */
static uint32_t choose_chunks(struct remote *remote, const struct chunk *wanted, uint64_t *starts)
{
	uint64_t first = wanted->start - wanted->start % (NEIGHBOURS * CHUNK_BYTES);
	uint32_t count = 0;

	starts[count++] = wanted->start;
	if (wanted->used_in) {
		FOR_EACH_VALUE (const struct chunk, chunk, remote->chunks)
			if (chunk != wanted && chunk->used_in == wanted->used_in &&
			    !chunk->is_fetched && count < MOST_FETCHED)
				starts[count++] = chunk->start;
	} else if (remote->memory_fd < 0) {
		for (uint64_t i = 0; i < NEIGHBOURS; i++) {
			const struct chunk *chunk = find_chunk(remote, first + i * CHUNK_BYTES);

			if (chunk != wanted && !chunk->is_fetched)
				starts[count++] = chunk->start;
		}
	}
	return count;
}

static void fetch(struct remote *remote, const struct chunk *wanted)
{
	uint64_t starts[MOST_FETCHED];
	uint32_t count = choose_chunks(remote, wanted, starts);
	g_autofree char *bytes = g_malloc_n(count, CHUNK_BYTES);
	bool is_read = remote->memory_fd < 0
			       ? peek_parts(remote->tid, starts, count, bytes, CHUNK_BYTES)
			       : pread(remote->memory_fd, bytes, CHUNK_BYTES, (off_t)starts[0]) ==
					 CHUNK_BYTES;

	remote->reads_left -= MIN(remote->reads_left, READS_PER_FETCH);
	for (size_t i = 0; i < count; i++) {
		struct chunk *chunk = find_chunk(remote, starts[i]);

		chunk->is_fetched = true;
		chunk->bytes = is_read ? g_memdup2(bytes + i * CHUNK_BYTES, CHUNK_BYTES) : NULL;
	}
}

static const char *chunk_at(struct remote *remote, uint64_t start)
{
	struct chunk *chunk;

	if (!arch_is_user_address(start) || !remote->reads_left)
		return NULL;
	remote->reads_left--;
	if (g_hash_table_size(remote->chunks) >= MOST_CHUNKS)
		g_hash_table_remove_all(remote->chunks);
	chunk = find_chunk(remote, start);
	if (!chunk->is_fetched)
		fetch(remote, chunk);
	chunk->used_in = remote->reading;
	return chunk->bytes;
}

bool remote_read(struct remote *remote, uint64_t address, void *buffer, size_t size_bytes)
{
	for (size_t done = 0; done < size_bytes;) {
		uint64_t offset = (address + done) % CHUNK_BYTES;
		size_t part_bytes = MIN(size_bytes - done, CHUNK_BYTES - offset);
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
