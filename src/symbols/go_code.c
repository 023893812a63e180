/*
 * Finds a function in Go's own table, and decodes its instructions for the calls and variables in
 * them.
 */
#include "symbols/go_code.h"

#include "base/each.h"
#include "symbols/code.h"
#include "symbols/go_lines.h"
#include "symbols/go_table.h"
#include "symbols/space.h"

/* The build information has the toolchain's version here, after a byte with its length. */
#define VERSION_OFFSET 33
#define VERSION_BYTES 16
#define VERSION_PREFIX "go1."
#define MOST_FUNCTION_BYTES 65536
#define MOST_PLACES 262144
/* A type shares its name with the pointer to it. The first byte is the length. */
#define TIME_NAME "\n*time.Time"

static struct module *program_of(struct space *space)
{
	struct module *module = space_program(space);

	return module && go_table_of(module) && module->is_native ? module : NULL;
}

uint32_t go_code_version(struct space *space)
{
	struct module *module = program_of(space);
	Elf_Data *data = module ? image_data(image_section(module->image, ".go.buildinfo")) : NULL;
	g_autofree char *version = NULL;

	if (!module)
		return 0;
	if (data && data->d_size >= VERSION_OFFSET + VERSION_BYTES)
		version = g_strndup((const char *)data->d_buf + VERSION_OFFSET, VERSION_BYTES);
	if (!version || !g_str_has_prefix(version, VERSION_PREFIX))
		return UINT32_MAX;
	return MAX(1,
		   MIN(g_ascii_strtoull(version + strlen(VERSION_PREFIX), NULL, 10), UINT32_MAX));
}

int go_code_file(struct space *space)
{
	struct module *module = program_of(space);

	return module ? module->image->fd : -1;
}

/* A function that assembly calls has a small wrapper by the same name. */
static struct range find_function(struct module *module, const char *name)
{
	g_autoptr(GArray) functions = g_array_new(false, false, sizeof(struct symbol));
	struct range largest = { 0 };

	if (module)
		go_table_list(module, functions);
	FOR_EACH (const struct symbol, symbol, functions)
		if (!strcmp(symbol->name, name) && symbol->size_bytes <= MOST_FUNCTION_BYTES &&
		    symbol->size_bytes > largest.end - largest.start)
			largest =
				(struct range){ symbol->start, symbol->start + symbol->size_bytes };
	return largest;
}

/* Go puts no data among its instructions, so decoding from a function's start finds them all. */
bool go_code_find_call(struct space *space, const char *caller, const char *callee,
		       struct go_call_site *site)
{
	struct module *module = program_of(space);
	struct range from = find_function(module, caller);
	struct range to = from.start ? find_function(module, callee) : from;
	struct instruction next;
	uint64_t bias;

	if (!to.start || !space_find_bias(space, module, &bias))
		return false;
	for (uint64_t at = from.start; at < from.end && code_decode(module, at, &next);
	     at += next.size_bytes) {
		if (next.operation == OP_CALL && (uint64_t)next.value == to.start) {
			*site = (struct go_call_site){ at + bias, at + bias + next.size_bytes,
						       module_file_offset(module, at) };
			return true;
		}
	}
	return false;
}

GArray *go_code_list_variables(struct space *space, const char *function)
{
	GArray *addresses = g_array_new(false, false, sizeof(uint64_t));
	struct module *module = program_of(space);
	struct range code = find_function(module, function);
	struct instruction next;
	uint64_t bias;

	if (!code.start || !space_find_bias(space, module, &bias))
		return addresses;
	for (uint64_t at = code.start; at < code.end && code_decode(module, at, &next);
	     at += next.size_bytes) {
		uint64_t address = next.variable + bias;

		if (next.variable)
			g_array_append_val(addresses, address);
	}
	return addresses;
}

struct go_places {
	struct module *module; /* or NULL */
	uint64_t bias;
	GHashTable *by_address;
	GHashTable *types; /* whether each is time.Time */
};

struct go_places *go_places_create(struct space *space)
{
	struct go_places *places = g_new0(struct go_places, 1);
	struct module *module = program_of(space);

	if (module && space_find_bias(space, module, &places->bias))
		places->module = module;
	places->by_address = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	places->types = g_hash_table_new(NULL, NULL);
	return places;
}

void go_places_destroy(struct go_places *places)
{
	g_hash_table_unref(places->by_address);
	g_hash_table_unref(places->types);
	g_free(places);
}

static uint64_t find_callee(struct module *module, uint64_t return_address)
{
	uint8_t code[ARCH_CALL_BYTES] = { 0 };
	struct instruction call;
	struct go_place callee;

	module_read_code(module, return_address - sizeof(code), code, sizeof(code));
	return arch_decode_call(code, return_address, &call) && call.operation == OP_CALL &&
			       go_lines_locate(module, call.value, &callee) &&
			       callee.start == (uint64_t)call.value
		       ? callee.start
		       : 0;
}

const struct go_place *go_places_find(struct go_places *places, uint64_t address)
{
	struct go_place *known = g_hash_table_lookup(places->by_address, GSIZE_TO_POINTER(address));
	struct go_place place;

	if (known || !places->module || g_hash_table_size(places->by_address) == MOST_PLACES ||
	    !go_lines_locate(places->module, address - places->bias, &place))
		return known;
	place.bias = places->bias;
	place.callee = find_callee(places->module, address - places->bias + 1);
	known = g_memdup2(&place, sizeof(place));
	g_hash_table_insert(places->by_address, GSIZE_TO_POINTER(address), known);
	return known;
}

/*
 * The offset is from the field `types` of the module data, whose place changes between versions, so
 * each word is tried. A name begins with a byte of flags.
 */
static bool has_time_name(struct module *module, uint32_t offset)
{
	const struct go_table *table = go_table_of(module);
	char found[sizeof(TIME_NAME) - 1];

	for (int i = 0; i < GO_MODULE_WORDS; i++)
		if (module_read_data(module, table->module_words[i] + offset + 1, found,
				     sizeof(found)) &&
		    !memcmp(found, TIME_NAME, sizeof(found)))
			return true;
	return false;
}

bool go_places_is_time(struct go_places *places, uint32_t name_offset)
{
	void *key = GUINT_TO_POINTER(name_offset), *is_time = NULL;

	if (!g_hash_table_lookup_extended(places->types, key, NULL, &is_time) && places->module &&
	    g_hash_table_size(places->types) < MOST_PLACES) {
		is_time = GINT_TO_POINTER(has_time_name(places->module, name_offset));
		g_hash_table_insert(places->types, key, is_time);
	}
	return is_time;
}
