#include "symbols/go_table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* Go's runtime.pcHeader. The offsets are from its start. */
struct header {
	uint32_t magic;
	uint8_t unused[3];
	uint8_t pointer_bytes;
	uint64_t function_count;
	uint64_t file_count;
	uint64_t text_start;
	uint64_t names_offset;
	uint64_t other_offsets[3];
	uint64_t entries_offset;
};

/* runtime.functab, and the first word of the next one. */
struct entry {
	uint32_t start;
	uint32_t function_offset; /* from the first entry */
	uint32_t end;
};

#define ENTRY_BYTES offsetof(struct entry, end)

/* The start of runtime._func. */
struct function {
	uint32_t start;
	uint32_t name_offset;
};

/* The start of runtime.moduledata. */
struct module_data {
	uint64_t header;
	uint64_t slices[6][3];
	uint64_t buckets;
	uint64_t lowest_pc;
	uint64_t highest_pc;
	uint64_t text_start;
};

static bool read_at(const Elf_Data *data, uint64_t offset, void *object, size_t size_bytes)
{
	if (offset > data->d_size || data->d_size - offset < size_bytes)
		return false;
	memcpy(object, (const char *)data->d_buf + offset, size_bytes);
	return true;
}

/* Some linkers leave a pointer zero in the file, and its value in a relocation. */
static uint64_t relocated_pointer(const struct image *image, uint64_t address)
{
	Elf_Data *data = image_data(image_section(image, ".rela.dyn"));
	Elf64_Rela relocation;

	for (uint64_t at = 0; data && read_at(data, at, &relocation, sizeof(relocation));
	     at += sizeof(relocation))
		if (relocation.r_offset == address)
			return relocation.r_addend;
	return 0;
}

/* From Go 1.26 the header does not say. With cgo, C's code comes first in .text. 0 is unknown. */
static uint64_t find_text_start(const struct image *image)
{
	Elf_Scn *section = image_section(image, ".go.module");
	Elf_Data *data = image_data(section);
	struct module_data module;
	GElf_Shdr where;

	if (!data || !read_at(data, 0, &module, sizeof(module)) || !gelf_getshdr(section, &where))
		return 0;
	if (module.text_start)
		return module.text_start;
	return relocated_pointer(image, where.sh_addr + offsetof(struct module_data, text_start));
}

bool go_table_read(const struct image *image, GArray *functions)
{
	Elf_Scn *section = image_section(image, ".gopclntab");
	Elf_Data *data =
		image_data(section ? section : image_section(image, ".data.rel.ro.gopclntab"));
	const char *bytes, *last_nul;
	struct header header;

	if (!data || !read_at(data, 0, &header, sizeof(header)) ||
	    (header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20) ||
	    header.pointer_bytes != sizeof(uint64_t))
		return false;
	if (!header.text_start)
		header.text_start = find_text_start(image);
	if (!header.text_start)
		return false;
	bytes = data->d_buf;
	last_nul = memrchr(bytes, '\0', data->d_size);
	for (uint64_t i = 0; last_nul && i < header.function_count; i++) {
		struct function function;
		struct symbol symbol;
		struct entry entry;

		if (!read_at(data, header.entries_offset + i * ENTRY_BYTES, &entry,
			     sizeof(entry)) ||
		    !read_at(data, header.entries_offset + entry.function_offset, &function,
			     sizeof(function)) ||
		    function.start != entry.start || entry.end < entry.start ||
		    header.names_offset + function.name_offset >= (uint64_t)(last_nul - bytes))
			return false;
		symbol = (struct symbol){
			.start = header.text_start + entry.start,
			.name = bytes + (header.names_offset + function.name_offset),
			.size_bytes = entry.end - entry.start,
		};
		g_array_append_val(functions, symbol);
	}
	return true;
}
