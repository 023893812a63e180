#include "target/remote.h"

#include "bpf/x86_64_abi.h"
#include "target/peek.h"

#define MOST_PAGES 1024

struct remote {
	uint32_t tid;
	GHashTable *pages; /* by address; NULL for one that could not be read */
};

struct remote *remote_create(uint32_t tid)
{
	struct remote *remote = g_new(struct remote, 1);

	*remote = (struct remote){ tid, g_hash_table_new_full(NULL, NULL, NULL, g_free) };
	return remote;
}

void remote_destroy(struct remote *remote)
{
	g_hash_table_unref(remote->pages);
	g_free(remote);
}

static const char *page_at(struct remote *remote, uint64_t start)
{
	void *page;

	if (!arch_is_user_address(start))
		return NULL;
	if (g_hash_table_lookup_extended(remote->pages, GSIZE_TO_POINTER(start), NULL, &page))
		return page;
	if (g_hash_table_size(remote->pages) == MOST_PAGES)
		g_hash_table_remove_all(remote->pages);
	page = g_malloc(ARCH_PAGE_BYTES);
	if (!peek_memory(remote->tid, start, page, ARCH_PAGE_BYTES))
		g_clear_pointer(&page, g_free);
	g_hash_table_insert(remote->pages, GSIZE_TO_POINTER(start), page);
	return page;
}

bool remote_read(struct remote *remote, uint64_t address, void *buffer, size_t size_bytes)
{
	for (size_t done = 0; done < size_bytes;) {
		uint64_t offset = (address + done) % ARCH_PAGE_BYTES;
		size_t part_bytes = MIN(size_bytes - done, ARCH_PAGE_BYTES - offset);
		const char *page = page_at(remote, address + done - offset);

		if (!page) {
			memset(buffer, 0, size_bytes);
			return false;
		}
		memcpy((char *)buffer + done, page + offset, part_bytes);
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
