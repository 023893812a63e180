/*
 * Node exports V8's "postmortem" constants, whose names begin with v8dbg_. What has moved between
 * versions is read from them. The offsets that are written out here are the same in all the
 * versions that are accepted, and v8_read_constants() checks those that have a constant.
 */
#include "runtimes/node/v8_heap.h"

#include <math.h>

/* These are the major versions of V8 in Node 18 and in Node 24. */
#define OLDEST 10
#define NEWEST 13
#define VERSION_SYMBOL "_ZN2v88internal7Version6major_E"
/* Before 12, no constant says that the types of classes and constructors follow a function's. */
#define MORE_FUNCTION_TYPES 14

#define WORD 8
#define NUMBER_VALUE 8
#define SYMBOL_DESCRIPTION 16
#define OBJECT_PROPERTIES 8
#define OBJECT_ELEMENTS 16
#define ARRAY_LENGTH 8
#define ARRAY_DATA 16

#define STRING_LENGTH 12
#define STRING_FIRST 16	 /* the characters, or the string that has the first of them */
#define STRING_SECOND 24 /* the rest, a slice's offset, or an external string's characters */
#define FIRST_NONSTRING_TYPE 128
#define STRING_SHAPE_MASK 7
#define STRING_ONE_BYTE 8
#define STRING_UNCACHED 16
enum string_shape {
	SEQUENTIAL = 0,
	JOINED = 1,
	EXTERNAL = 2,
	SLICED = 3,
	THIN = 5
};
#define MOST_STRING_PARTS 256
#define MOST_TEXT_UNITS 1024

#define MAP_WORDS 8
#define MAP_FIRST_FIELD_WORD 9
#define MAP_BITS 16
#define MAP_DESCRIPTORS 40
#define OWN_COUNT_MASK 0xffc00
#define OWN_COUNT_SHIFT 10
#define DESCRIPTORS_DATA 24
#define DESCRIPTOR_WORDS 3
#define DETAILS_IN_DESCRIPTOR 32
#define DETAILS_INDEX_MASK 0x1ff80000
#define DETAILS_INDEX_SHIFT 19
#define MOST_PROPERTIES 64

static const struct {
	const char *name;
	int32_t value;
} assumed[] = {
	/* A build that compresses its pointers has other values for the first few. */
	{ "class_FixedArray__data__uintptr_t", ARRAY_DATA },
	{ "class_Map__instance_type__uint16_t", V8_MAP_TYPE },
	{ "class_Map__instance_descriptors_offset", MAP_DESCRIPTORS },
	{ "class_String__length__int32_t", STRING_LENGTH },
	{ "class_DescriptorArray__header_size__uintptr_t", DESCRIPTORS_DATA },
	{ "off_fp_context", V8_FRAME_CONTEXT },
	{ "off_fp_function", V8_FRAME_FUNCTION },
	{ "FirstNonstringType", FIRST_NONSTRING_TYPE },
	{ "OneByteStringTag", STRING_ONE_BYTE },
	{ "bit_field3_number_of_own_descriptors_mask", OWN_COUNT_MASK },
	{ "prop_index_mask", DETAILS_INDEX_MASK },
	{ "prop_location_mask", DETAILS_IN_DESCRIPTOR },
};

struct search {
	const struct space *space;
	struct remote *memory;
	bool has_failed;
};

/* `names` has each name that the constant has had, with spaces between. None that is used is 0. */
static int32_t find_optional(const struct search *search, const char *names)
{
	g_auto(GStrv) each = g_strsplit(names, " ", -1);

	for (char **name = each; *name; name++) {
		g_autofree char *symbol = g_strconcat("v8dbg_", *name, NULL);
		uint64_t address = space_find_export_of(search->space, V8_MODULES, symbol);

		if (address)
			return remote_number(search->memory, address, sizeof(int32_t));
	}
	return 0;
}

static uint16_t find(struct search *search, const char *names)
{
	int32_t value = find_optional(search, names);

	search->has_failed |= value <= 0 || value > UINT16_MAX;
	return value;
}

static void find_all(struct search *search, struct v8_constants *found)
{
	struct v8_layout *layout = &found->layout;

	layout->first_function_type = find(search, "type_JSFunction__JS_FUNCTION_TYPE");
	layout->last_function_type = find_optional(search, "LastJSFunctionType")
					     ?: layout->first_function_type + MORE_FUNCTION_TYPES;
	layout->function_shared = find(search, "class_JSFunction__shared__SharedFunctionInfo");
	layout->shared_name = find(
		search, "class_SharedFunctionInfo__name_or_scope_info__Object "
			"class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_ "
			"class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_");
	found->shared_script =
		find(search, "class_SharedFunctionInfo__script_or_debug_info__HeapObject "
			     "class_SharedFunctionInfo__script__Tagged_HeapObject_");
	found->function_context = find(search, "class_JSFunction__context__Context");
	found->shared_type = find(search, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE");
	found->script_type = find(search, "type_Script__SCRIPT_TYPE");
	found->scope_type = find(search, "type_ScopeInfo__SCOPE_INFO_TYPE");
	found->array_type = find(search, "type_JSArray__JS_ARRAY_TYPE");
	found->number_type = find(search, "type_HeapNumber__HEAP_NUMBER_TYPE");
	found->symbol_type = find(search, "type_Symbol__SYMBOL_TYPE");
	found->map_type = find(search, "type_Map__MAP_TYPE");
	found->debug_info_type = find(search, "type_DebugInfo__DEBUG_INFO_TYPE");
	found->first_context_type = find(search, "FirstContextType");
	found->last_context_type = find(search, "LastContextType");
	found->scope_first_variable = find(search, "scopeinfo_idx_first_vars");
}

const struct module *v8_find_module(const struct space *space)
{
	uint64_t version = space_find_export_of(space, V8_MODULES, VERSION_SYMBOL);

	return version ? space_data_module(space, version) : NULL;
}

enum v8_support v8_read_constants(const struct space *space, struct remote *memory,
				  struct v8_constants *constants)
{
	uint64_t version = remote_number(
		memory, space_find_export_of(space, V8_MODULES, VERSION_SYMBOL), sizeof(int32_t));
	struct search search = { space, memory,
				 .has_failed = version < OLDEST || version > NEWEST };

	if (!version)
		return V8_UNREADABLE;
	for (size_t i = 0; i < G_N_ELEMENTS(assumed); i++)
		search.has_failed |= find_optional(&search, assumed[i].name) != assumed[i].value;
	find_all(&search, constants);
	return search.has_failed ? V8_UNKNOWN : V8_KNOWN;
}

static uint64_t read_part(struct v8_heap heap, uint64_t object, uint64_t offset, size_t size_bytes)
{
	return v8_is_object(object)
		       ? remote_number(heap.memory, object - V8_OBJECT_TAG + offset, size_bytes)
		       : 0;
}

uint64_t v8_field(struct v8_heap heap, uint64_t object, uint64_t offset)
{
	return read_part(heap, object, offset, WORD);
}

uint32_t v8_type(struct v8_heap heap, uint64_t value)
{
	uint64_t map = v8_field(heap, value, 0);

	/* Freed memory is seldom such that its map has a map's own map. */
	if (read_part(heap, v8_field(heap, map, 0), V8_MAP_TYPE, sizeof(uint16_t)) !=
	    heap.constants->map_type)
		return V8_NO_TYPE;
	return read_part(heap, map, V8_MAP_TYPE, sizeof(uint16_t));
}

double v8_number(struct v8_heap heap, uint64_t value)
{
	double number;

	if (v8_is_integer(value))
		return v8_integer(value);
	if (v8_type(heap, value) != heap.constants->number_type ||
	    !remote_read(heap.memory, value - V8_OBJECT_TAG + NUMBER_VALUE, &number,
			 sizeof(number)))
		return NAN;
	return number;
}

uint64_t v8_shared_of(struct v8_heap heap, uint64_t function)
{
	const struct v8_layout *layout = &heap.constants->layout;
	uint32_t type = v8_type(heap, function);

	if (type < layout->first_function_type || type > layout->last_function_type)
		return 0;
	return v8_field(heap, function, layout->function_shared);
}

bool v8_is_context(struct v8_heap heap, uint64_t value)
{
	uint32_t type = v8_type(heap, value);

	return type >= heap.constants->first_context_type &&
	       type <= heap.constants->last_context_type;
}

bool v8_is_string(struct v8_heap heap, uint64_t value)
{
	return v8_type(heap, value) < FIRST_NONSTRING_TYPE;
}

uint32_t v8_string_length(struct v8_heap heap, uint64_t string)
{
	return v8_is_string(heap, string) ? read_part(heap, string, STRING_LENGTH, sizeof(uint32_t))
					  : 0;
}

static bool read_characters(struct v8_heap heap, uint32_t type, uint64_t address, uint32_t from,
			    uint32_t count, gunichar2 *units)
{
	const uint8_t *bytes = (const uint8_t *)units;

	if (!(type & STRING_ONE_BYTE))
		return remote_read(heap.memory, address + from * sizeof(*units), units,
				   count * sizeof(*units));
	if (!remote_read(heap.memory, address + from, units, count))
		return false;
	/* They are widened from the end, so that none is overwritten before its turn. */
	while (count--)
		units[count] = bytes[count];
	return true;
}

static bool read_string(struct v8_heap heap, uint64_t string, uint32_t from, uint32_t count,
			gunichar2 *units, uint32_t *parts_left)
{
	uint32_t type = v8_type(heap, string), first_length, part;
	uint64_t first = v8_field(heap, string, STRING_FIRST);
	uint64_t second = v8_field(heap, string, STRING_SECOND);

	if (!count)
		return true;
	if (!*parts_left || (uint64_t)from + count > v8_string_length(heap, string))
		return false;
	--*parts_left;
	switch (type & STRING_SHAPE_MASK) {
	case SEQUENTIAL:
		return read_characters(heap, type, string - V8_OBJECT_TAG + STRING_FIRST, from,
				       count, units);
	case EXTERNAL:
		return !(type & STRING_UNCACHED) &&
		       read_characters(heap, type, second, from, count, units);
	case SLICED:
		return read_string(heap, first, from + v8_integer(second), count, units,
				   parts_left);
	case THIN:
		return read_string(heap, first, from, count, units, parts_left);
	case JOINED:
		first_length = v8_string_length(heap, first);
		part = from < first_length ? MIN(count, first_length - from) : 0;
		return read_string(heap, first, from, part, units, parts_left) &&
		       read_string(heap, second, from + part - first_length, count - part,
				   units + part, parts_left);
	default:
		return false;
	}
}

bool v8_string_read(struct v8_heap heap, uint64_t string, uint32_t from, uint32_t count,
		    gunichar2 *units)
{
	uint32_t parts_left = MOST_STRING_PARTS;

	return read_string(heap, string, from, count, units, &parts_left);
}

char *v8_text(struct v8_heap heap, uint64_t string)
{
	uint32_t length = v8_string_length(heap, string);
	gunichar2 units[MOST_TEXT_UNITS];

	if (!length || length > MOST_TEXT_UNITS ||
	    !v8_string_read(heap, string, 0, length, units) || !units[0])
		return NULL;
	return g_utf16_to_utf8(units, length, NULL, NULL, NULL);
}

/* The key of a private field, such as #heap, is a symbol with that description. */
static bool is_key(struct v8_heap heap, uint64_t key, const char *name)
{
	g_autofree char *text = NULL;

	if (v8_type(heap, key) == heap.constants->symbol_type)
		key = v8_field(heap, key, SYMBOL_DESCRIPTION);
	if (v8_string_length(heap, key) == strlen(name))
		text = v8_text(heap, key);
	return !g_strcmp0(text, name);
}

/* An object has its first fields in itself, and the rest in an array. */
static uint64_t read_own_field(struct v8_heap heap, uint64_t object, uint64_t map, uint32_t index)
{
	uint64_t first_word = read_part(heap, map, MAP_FIRST_FIELD_WORD, 1);
	uint64_t inner_count = read_part(heap, map, MAP_WORDS, 1) - first_word;

	if (index < inner_count)
		return v8_field(heap, object, (first_word + index) * WORD);
	return v8_field(heap, v8_field(heap, object, OBJECT_PROPERTIES),
			ARRAY_DATA + (index - inner_count) * WORD);
}

bool v8_find_property(struct v8_heap heap, uint64_t object, const char *name, uint64_t *value)
{
	uint64_t map = v8_type(heap, object) == V8_NO_TYPE ? 0 : v8_field(heap, object, 0);
	uint64_t descriptors = v8_field(heap, map, MAP_DESCRIPTORS);
	uint32_t count = (v8_field(heap, map, MAP_BITS) & OWN_COUNT_MASK) >> OWN_COUNT_SHIFT;

	for (uint32_t i = 0; i < MIN(count, MOST_PROPERTIES); i++) {
		uint64_t at = DESCRIPTORS_DATA + i * DESCRIPTOR_WORDS * WORD;
		uint32_t details = v8_integer(v8_field(heap, descriptors, at + WORD));

		if (details & DETAILS_IN_DESCRIPTOR ||
		    !is_key(heap, v8_field(heap, descriptors, at), name))
			continue;
		*value = read_own_field(heap, object, map,
					(details & DETAILS_INDEX_MASK) >> DETAILS_INDEX_SHIFT);
		return true;
	}
	return false;
}

uint64_t v8_property(struct v8_heap heap, uint64_t object, const char *name)
{
	uint64_t value;

	return v8_find_property(heap, object, name, &value) ? value : 0;
}

uint64_t v8_element(struct v8_heap heap, uint64_t array, uint32_t index)
{
	uint64_t elements = v8_field(heap, array, OBJECT_ELEMENTS);

	if (v8_type(heap, array) != heap.constants->array_type ||
	    (int64_t)index >= v8_integer(v8_field(heap, elements, ARRAY_LENGTH)))
		return 0;
	return v8_field(heap, elements, ARRAY_DATA + (uint64_t)index * WORD);
}
