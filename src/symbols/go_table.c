/*
 * Finds Go's pclntab by its section and its magic number. The table is untrusted, so each read is a
 * copy with its bounds checked.
 */
#include "symbols/go_table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* Words of runtime.moduledata, which begins with the addresses of the table and of its names. */
#define TEXT_START_WORD 22

/* runtime.functab, and the first word of the next one. */
struct entry {
	uint32_t start;
	uint32_t function_offset; /* from the first entry */
	uint32_t end;
};

#define ENTRY_BYTES offsetof(struct entry, end)

static bool read_at(const Elf_Data *data, uint64_t offset, void *object, size_t size_bytes)
{
	if (!data || offset > data->d_size || data->d_size - offset < size_bytes)
		return false;
	memcpy(object, (const char *)data->d_buf + offset, size_bytes);
	return true;
}

bool go_table_read(const struct go_table *table, uint64_t offset, void *object, size_t size_bytes)
{
	return read_at(&table->data, offset, object, size_bytes);
}

const char *go_table_string(const struct go_table *table, uint64_t offset)
{
	const char *bytes = table->data.d_buf;

	return offset < table->data.d_size && memchr(bytes + offset, 0, table->data.d_size - offset)
		       ? bytes + offset
		       : NULL;
}

/* Some linkers leave a pointer zero in the file, and its value in a relocation. */
static uint64_t relocated_pointer(const struct image *image, uint64_t address)
{
	Elf_Data *data = image_data(image_section(image, ".rela.dyn"));
	Elf64_Rela relocation;

	for (uint64_t at = 0; read_at(data, at, &relocation, sizeof(relocation));
	     at += sizeof(relocation))
		if (relocation.r_offset == address)
			return relocation.r_addend;
	return 0;
}

/* From Go 1.26 the module data has a section of its own; before, it lies among other data. */
static uint64_t module_data_word(const struct image *image, const uint64_t first_words[2],
				 uint32_t index)
{
	Elf_Scn *own = image_section(image, ".go.module");
	Elf_Scn *section = own ? own : image_section(image, ".noptrdata");
	Elf_Data *data = image_data(section);
	const char *start =
		!data ? NULL
		: own ? data->d_buf
		      : memmem(data->d_buf, data->d_size, first_words, 2 * sizeof(*first_words));
	uint64_t offset, word;
	GElf_Shdr where;

	if (!start || !gelf_getshdr(section, &where))
		return 0;
	offset = start - (const char *)data->d_buf + index * sizeof(word);
	if (!read_at(data, offset, &word, sizeof(word)))
		return 0;
	return word ? word : relocated_pointer(image, where.sh_addr + offset);
}

static bool has_header_at(const Elf_Data *data, uint64_t offset, struct go_header *header)
{
	return read_at(data, offset, header, sizeof(*header)) &&
	       (header->magic == MAGIC_1_18 || header->magic == MAGIC_1_20) &&
	       header->pointer_bytes == sizeof(uint64_t) &&
	       header->names_offset < data->d_size - offset;
}

/*
 * Returns the table's address, or 0. In a position-independent program, C's linker puts it among
 * other data.
 */
static uint64_t find_table(const struct image *image, struct go_table *table)
{
	Elf_Scn *section = image_section(image, ".gopclntab");
	Elf_Data *data;
	GElf_Shdr where;

	section = section ? section : image_section(image, ".data.rel.ro.gopclntab");
	if (!section && image_section(image, ".go.buildinfo"))
		section = image_section(image, ".data.rel.ro");
	data = image_data(section);
	for (uint64_t at = 0; data && at < data->d_size; at += sizeof(uint64_t)) {
		if (has_header_at(data, at, &table->header) && gelf_getshdr(section, &where)) {
			table->data = (Elf_Data){ .d_buf = (char *)data->d_buf + at,
						  .d_size = data->d_size - at };
			return where.sh_addr + at;
		}
	}
	return 0;
}

static bool open_table(const struct image *image, struct go_table *table)
{
	uint64_t first_words[2] = { find_table(image, table) };
	struct go_header *header = &table->header;

	if (!first_words[0])
		return false;
	table->is_before_1_20 = header->magic == MAGIC_1_18;
	first_words[1] = first_words[0] + header->names_offset;
	for (uint32_t i = 0; i < GO_MODULE_WORDS; i++)
		table->module_words[i] = module_data_word(image, first_words, TEXT_START_WORD + i);
	/* From Go 1.26 the header does not say. With cgo, C's code comes first in .text. */
	if (!header->text_start)
		header->text_start = table->module_words[0];
	return header->text_start;
}

static bool read_entry(const struct go_table *table, uint64_t index, struct entry *entry)
{
	return go_table_read(table, table->header.entries_offset + index * ENTRY_BYTES, entry,
			     sizeof(*entry));
}

/*
 * The id follows struct go_function. From Go 1.20, the function's first line number lies between.
 */
uint8_t go_table_function_id(const struct go_table *table, uint64_t offset)
{
	uint8_t id = 0;

	go_table_read(table,
		      offset + sizeof(struct go_function) +
			      (table->is_before_1_20 ? 0 : sizeof(uint32_t)),
		      &id, 1);
	return id;
}

/* The number changes between versions, but runtime.deferreturn always has it. */
static uint8_t find_wrapper_id(const struct go_table *table)
{
	struct go_function function;
	struct entry entry;

	for (uint64_t i = 0; i < table->header.function_count && read_entry(table, i, &entry);
	     i++) {
		uint64_t offset = table->header.entries_offset + entry.function_offset;

		if (go_table_read(table, offset, &function, sizeof(function)) &&
		    !g_strcmp0(go_table_string(table,
					       table->header.names_offset + function.name_offset),
			       "runtime.deferreturn"))
			return go_table_function_id(table, offset);
	}
	return 0;
}

const struct go_table *go_table_of(struct module *module)
{
	if (!module->go_table) {
		module->go_table = g_new0(struct go_table, 1);
		if (open_table(module_image(module), module->go_table))
			module->go_table->wrapper_id = find_wrapper_id(module->go_table);
		else
			module->go_table->data.d_buf = NULL;
	}
	return module->go_table->data.d_buf ? module->go_table : NULL;
}

uint64_t go_table_find(const struct go_table *table, uint64_t address, struct range *code)
{
	uint64_t low = 0, high = table->header.function_count;
	uint64_t offset = address - table->header.text_start;
	struct entry entry;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (!read_entry(table, middle, &entry))
			break;
		*code = (struct range){ table->header.text_start + entry.start,
					table->header.text_start + entry.end };
		if (offset < entry.start)
			high = middle;
		else if (offset >= entry.end)
			low = middle + 1;
		else
			return table->header.entries_offset + entry.function_offset;
	}
	return 0;
}

uint64_t go_table_at(const struct go_table *table, uint64_t index, uint32_t *code_bytes)
{
	struct entry entry;

	if (index >= table->header.function_count || !read_entry(table, index, &entry))
		return 0;
	*code_bytes = entry.end - entry.start;
	return table->header.entries_offset + entry.function_offset;
}

bool go_table_list(struct module *module, GArray *functions)
{
	const struct go_table *table = go_table_of(module);

	for (uint64_t i = 0; table && i < table->header.function_count; i++) {
		const struct go_header *header = &table->header;
		struct go_function function;
		struct symbol symbol;
		struct entry entry;

		if (!read_entry(table, i, &entry) ||
		    !go_table_read(table, header->entries_offset + entry.function_offset, &function,
				   offsetof(struct go_function, unused)) ||
		    function.start != entry.start || entry.end < entry.start)
			return false;
		symbol = (struct symbol){
			.start = header->text_start + entry.start,
			.name = go_table_string(table, header->names_offset + function.name_offset),
			.size_bytes = entry.end - entry.start,
		};
		if (!symbol.name)
			return false;
		g_array_append_val(functions, symbol);
	}
	return table;
}
