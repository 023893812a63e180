/* The tables of stand_in.h, and the settings that user space would give the programs. */
#include "tests/unit/stand_in.h"

#include <glib.h>

#include "bpf/abi.h"

struct table {
	const char *name;
	char *memory;
	size_t size_bytes;
};

uint64_t stand_in_now_ns;
struct config config;
struct control control;

static struct table tables[32];

static struct table *find(const char *name)
{
	struct table *table = tables;

	while (table->name && strcmp(table->name, name))
		table++;
	return table;
}

void *stand_in_lookup(const char *name, uint32_t index, size_t value_bytes, size_t count)
{
	struct table *table = find(name);

	if (!table->name)
		*table = (struct table){ name, g_malloc0_n(count, value_bytes),
					 count * value_bytes };
	return index < count ? table->memory + index * value_bytes : NULL;
}

void *stand_in_table(const char *name, size_t *size_bytes)
{
	*size_bytes = find(name)->size_bytes;
	return find(name)->memory;
}

void stand_in_reset(void)
{
	for (struct table *table = tables; table->name; table++)
		g_free(table->memory);
	memset(tables, 0, sizeof(tables));
}
