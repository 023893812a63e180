/*
 * Reads the table of functions that Go's runtime keeps for itself, and that stripping leaves in
 * place.
 */
#pragma once

#include "symbols/module.h"

/* Go's runtime.pcHeader. The offsets are from its start. */
struct go_header {
	uint32_t magic;
	uint8_t unused[2];
	uint8_t instruction_bytes; /* the unit of distances in code */
	uint8_t pointer_bytes;
	uint64_t function_count;
	uint64_t file_count;
	uint64_t text_start;
	uint64_t names_offset;
	uint64_t units_offset;
	uint64_t files_offset;
	uint64_t values_offset;
	uint64_t entries_offset;
};

#define GO_MODULE_WORDS 40

struct go_table {
	Elf_Data data; /* its bytes, which are the module's */
	struct go_header header;
	bool is_before_1_20;
	uint8_t wrapper_id; /* the FuncID of functions that Go's own traces leave out; or 0 */
	/* The words of runtime.moduledata from `text` on. Most are addresses in the program. */
	uint64_t module_words[GO_MODULE_WORDS];

	/* Which of those each function's data is found from, or 0. go_lines.c works that out. */
	uint64_t function_data;
	bool has_sought_function_data;
};

/* The start of runtime._func. */
struct go_function {
	uint32_t start; /* from text_start */
	uint32_t name_offset;
	uint32_t unused[2];
	uint32_t frame_values; /* these three are offsets in the table of values */
	uint32_t file_values;
	uint32_t line_values;
	uint32_t value_table_count;
	uint32_t unit;
};

/* NULL if the module has no table of Go 1.18 or later. */
const struct go_table *go_table_of(struct module *module);
/* Appends to an array of struct symbol. False if there is no table. */
bool go_table_list(struct module *module, GArray *functions);

/* These three take offsets in the table, and refuse any that lies outside it. */
bool go_table_read(const struct go_table *table, uint64_t offset, void *object, size_t size_bytes);
const char *go_table_string(const struct go_table *table, uint64_t offset);
/* The FuncID of the function at this offset. */
uint8_t go_table_function_id(const struct go_table *table, uint64_t offset);
/* The offset of the function whose code has this address, or 0. `code` gets all of its code. */
uint64_t go_table_find(const struct go_table *table, uint64_t address, struct range *code);
/* The offset of the function with this index, and the size of its code; 0 after the last one. */
uint64_t go_table_at(const struct go_table *table, uint64_t index, uint32_t *code_bytes);
