/*
 * Reads Go's tables of values, which give the file, the line and the inlined call for each byte of
 * a function. Each inlined call leads to the place that it was called from, and so on outwards.
 */
#include "symbols/go_lines.h"

#include "symbols/go_table.h"

/* Which of a function's tables of values, and which of its data, describe inlining. */
#define INLINING_VALUES 2
#define INLINING_DATA 3
#define NO_DATA UINT32_MAX
#define MOST_INLINED 64
/* How many functions must bear out an address, before it is taken for that of their data. */
#define SAMPLED_FUNCTIONS 32

/* What Go 1.20 changed: the size of runtime._func, and the layout of runtime.inlinedCall. */
struct layout {
	uint32_t function_bytes; /* its last byte counts its data */
	uint32_t call_bytes;
	uint32_t call_name;
	uint32_t call_site;
};

static const struct layout layout_1_18 = { 40, 20, 12, 16 }, layout_1_20 = { 44, 16, 4, 8 };

struct function {
	const struct go_table *table;
	const struct layout *layout;
	uint64_t offset;
	struct go_function fields;
};

static uint32_t number_at(const struct go_table *table, uint64_t offset)
{
	uint32_t number = NO_DATA;

	go_table_read(table, offset, &number, sizeof(number));
	return number;
}

static uint32_t next_varint(const struct go_table *table, uint64_t *offset)
{
	uint32_t number = 0;
	uint8_t byte = 0x80;

	for (uint32_t shift = 0; shift < 32 && byte & 0x80; shift += 7) {
		if (!go_table_read(table, (*offset)++, &byte, 1))
			return 0;
		number |= (uint32_t)(byte & 0x7f) << shift;
	}
	return number;
}

/* A table of values is pairs: a change of the value, and for how much code that holds. */
static int32_t value_at(const struct function *function, uint32_t values, uint64_t code_offset)
{
	uint64_t offset = function->table->header.values_offset + values, end = 0;
	uint32_t value = -1;

	for (bool is_first = true; values; is_first = false) {
		uint32_t change = next_varint(function->table, &offset);

		if (!change && !is_first)
			break;
		value += change & 1 ? ~(change >> 1) : change >> 1;
		end += (uint64_t)next_varint(function->table, &offset) *
		       function->table->header.instruction_bytes;
		if (code_offset < end)
			return value;
	}
	return -1;
}

static void set_source(const struct function *function, uint64_t code_offset, struct frame *frame)
{
	const struct go_table *table = function->table;
	int32_t file = value_at(function, function->fields.file_values, code_offset);
	int32_t line = value_at(function, function->fields.line_values, code_offset);
	uint32_t name =
		number_at(table, table->header.units_offset +
					 ((uint64_t)function->fields.unit + file) * sizeof(name));

	frame->file = file < 0 || name == NO_DATA
			      ? NULL
			      : go_table_string(table, table->header.files_offset + name);
	frame->line = MAX(line, 0);
}

static bool read_function(const struct go_table *table, uint64_t offset, struct function *function)
{
	*function = (struct function){ table, table->is_before_1_20 ? &layout_1_18 : &layout_1_20,
				       .offset = offset };
	return offset && go_table_read(table, offset, &function->fields, sizeof(function->fields));
}

/*
 * The offset of its array of inlined calls in the function data, or NO_DATA. `values` gets the
 * table of which call each byte of its code is in.
 */
static uint32_t find_inlining(const struct function *function, uint32_t *values)
{
	const struct go_table *table = function->table;
	uint64_t lists = function->offset + function->layout->function_bytes;
	uint64_t value_tables = function->fields.value_table_count;
	uint8_t data_count = 0;

	go_table_read(table, lists - 1, &data_count, 1);
	if (value_tables <= INLINING_VALUES || data_count <= INLINING_DATA)
		return NO_DATA;
	*values = number_at(table, lists + INLINING_VALUES * sizeof(*values));
	return number_at(table, lists + (value_tables + INLINING_DATA) * sizeof(uint32_t));
}

/* Gives the offsets of the callee's name, and of the call in the function's code. */
static bool read_call(struct module *module, const struct function *function, uint64_t address,
		      uint32_t *name, uint32_t *site)
{
	return module_read_data(module, address + function->layout->call_name, name,
				sizeof(*name)) &&
	       module_read_data(module, address + function->layout->call_site, site, sizeof(*site));
}

/* Names lie end to end, each with a null byte after it, and the table of units follows them. */
static bool is_start_of_name(const struct go_table *table, uint32_t name)
{
	uint64_t offset = table->header.names_offset + name;
	char before = 0;

	return offset < table->header.units_offset &&
	       (!name || go_table_read(table, offset - 1, &before, 1)) && !before;
}

/* Whether, counted from there, each function's first inlined call has a name and lies within it. */
static bool is_function_data(struct module *module, const struct go_table *table, uint64_t address)
{
	uint32_t sampled = 0, code_bytes = 0, values, name, site;
	struct function function;
	bool is_all_zero = true;

	for (uint64_t i = 0; sampled < SAMPLED_FUNCTIONS &&
			     read_function(table, go_table_at(table, i, &code_bytes), &function);
	     i++) {
		uint32_t calls = find_inlining(&function, &values);

		if (calls == NO_DATA)
			continue;
		if (!read_call(module, &function, address + calls, &name, &site) ||
		    !is_start_of_name(table, name) || site >= code_bytes)
			return false;
		is_all_zero &= !name;
		sampled++;
	}
	return !is_all_zero;
}

/*
 * The field `gofunc` of the module data has the address. Its place changes while the table's magic
 * number does not (it is word 38 in Go 1.19, 40 in 1.20 and 43 in 1.27), so each word is tried.
 */
static uint64_t find_function_data(struct module *module, struct go_table *table)
{
	for (int i = 0; !table->has_sought_function_data && i < GO_MODULE_WORDS; i++) {
		if (is_function_data(module, table, table->module_words[i])) {
			table->function_data = table->module_words[i];
			break;
		}
	}
	table->has_sought_function_data = true;
	return table->function_data;
}

bool go_lines_expand(struct module *module, uint64_t address, struct frame frame, GArray *frames)
{
	const struct go_table *table = go_table_of(module);
	struct function function;
	struct range code;
	uint64_t code_offset, data;
	uint32_t values = 0, calls;

	if (!table || !read_function(table, go_table_find(table, address, &code), &function))
		return false;
	data = find_function_data(module, module->go_table);
	code_offset = address - table->header.text_start - function.fields.start;
	calls = find_inlining(&function, &values);
	for (int depth = 0; data && calls != NO_DATA && depth < MOST_INLINED; depth++) {
		int32_t index = value_at(&function, values, code_offset);
		uint64_t call = data + calls + (uint64_t)index * function.layout->call_bytes;
		struct frame inlined = frame;
		uint32_t name, site;

		if (index < 0 || !read_call(module, &function, call, &name, &site))
			break;
		inlined.function = go_table_string(table, table->header.names_offset + name);
		inlined.inlined = true;
		set_source(&function, code_offset, &inlined);
		g_array_append_val(frames, inlined);
		code_offset = site;
	}
	set_source(&function, code_offset, &frame);
	frame.plumbing = table->wrapper_id &&
			 go_table_function_id(table, function.offset) == table->wrapper_id;
	g_array_append_val(frames, frame);
	return true;
}

bool go_lines_locate(struct module *module, uint64_t address, struct go_place *place)
{
	const struct go_table *table = go_table_of(module);
	struct function function;
	struct range code;

	if (!table || !read_function(table, go_table_find(table, address, &code), &function))
		return false;
	*place = (struct go_place){
		.function = go_table_string(table, table->header.names_offset +
							   function.fields.name_offset),
		.start = code.start,
		.end = code.end,
		.frame_bytes = MAX(
			0, value_at(&function, function.fields.frame_values, address - code.start)),
	};
	return place->function;
}
