/*
 * Fields are counted in words from the end of an object's header, which makes them the same with
 * and without the GIL. Types are known by their names, since a stripped build has no symbol for
 * most of them. A dict is searched entry by entry, as the seed of its hashes is not known.
 */
#include "runtimes/cpython/cpython_objects.h"

#define WORD sizeof(uint64_t)
#define MOST_TYPES 4096
#define MOST_BASES 16
#define MOST_MEMBERS 64
#define MOST_NAME_BYTES 128
#define MOST_ENTRIES 32768
#define MOST_NAMES 1024
#define MOST_SET_SLOTS (1 << 26)
#define MOST_SLOTS_IN_PART (1 << 18)

enum {
	FIELD_SIZE = 0,
	TYPE_NAME = 1,
	TYPE_INSTANCE_BYTES = 2,
	TYPE_FLAGS = 19,
	TYPE_MEMBERS = 28,
	TYPE_BASE = 30,
	TYPE_DICT_OFFSET = 34,
	DICT_KEYS = 2,
	DICT_VALUES = 3,
	LIST_ITEMS = 1,
	SET_USED = 1,
	SET_MASK = 2,
	SET_TABLE = 3,
	DEQUE_FIRST_BLOCK = 1,
	DEQUE_FIRST_INDEX = 3,
};

#define FLAG_INLINE_VALUES (1 << 2)
#define FLAG_MANAGED_DICT (1 << 4)
#define DEQUE_BLOCK_ITEMS 64

struct type {
	char *name;
	uint64_t base;
	uint64_t flags;
	uint64_t instance_bytes;
	int64_t dict_offset;
	uint64_t shared_keys;
	GHashTable *slots; /* the offsets of its __slots__, by name; NULL until needed */
};

static void destroy_type(void *data)
{
	struct type *type = data;

	g_free(type->name);
	g_clear_pointer(&type->slots, g_hash_table_unref);
	g_free(type);
}

struct heap heap_create(struct cpython *python)
{
	return (struct heap){ python, python->offsets.object_type + WORD,
			      g_hash_table_new_full(NULL, NULL, NULL, destroy_type),
			      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) };
}

void heap_clear(struct heap *heap)
{
	g_hash_table_unref(heap->types);
	g_hash_table_unref(heap->names);
}

void heap_forget(struct heap *heap)
{
	g_hash_table_remove_all(heap->types);
	g_hash_table_remove_all(heap->names);
}

uint64_t heap_word(struct heap *heap, uint64_t address)
{
	return remote_word(heap->python->vm.memory, address);
}

uint64_t object_field(struct heap *heap, uint64_t object, uint32_t index)
{
	return object ? heap_word(heap, object + heap->header_bytes + index * WORD) : 0;
}

/* The field ht_cached_keys, which has the keys of instances that have no dict of their own. */
static uint32_t shared_keys_field(uint32_t version)
{
	return version <= 11 ? 107 : version <= 14 ? 108 : 109;
}

static struct type *type_at(struct heap *heap, uint64_t address)
{
	static struct type unknown = { .name = "" };
	struct remote *memory = heap->python->vm.memory;
	struct type *type = g_hash_table_lookup(heap->types, GSIZE_TO_POINTER(address));
	struct type read;

	if (type || !address || g_hash_table_size(heap->types) >= MOST_TYPES)
		return type ? type : &unknown;
	read = (struct type){
		remote_string(memory, object_field(heap, address, TYPE_NAME), MOST_NAME_BYTES),
		object_field(heap, address, TYPE_BASE),
		object_field(heap, address, TYPE_FLAGS),
		object_field(heap, address, TYPE_INSTANCE_BYTES),
		(int64_t)object_field(heap, address, TYPE_DICT_OFFSET),
		object_field(heap, address, shared_keys_field(heap->python->version)),
		NULL,
	};
	if (!read.name || remote_is_spent(memory)) {
		g_free(read.name);
		return &unknown;
	}
	type = g_memdup2(&read, sizeof(read));
	g_hash_table_insert(heap->types, GSIZE_TO_POINTER(address), type);
	return type;
}

static uint64_t type_address(struct heap *heap, uint64_t object)
{
	return object && object % WORD == 0
		       ? heap_word(heap, object + heap->python->offsets.object_type)
		       : 0;
}

const char *object_type_name(struct heap *heap, uint64_t object)
{
	return type_at(heap, type_address(heap, object))->name;
}

bool object_is(struct heap *heap, uint64_t object, const char *type_name)
{
	return !strcmp(object_type_name(heap, object), type_name);
}

bool object_is_a(struct heap *heap, uint64_t object, const char *type_name)
{
	uint64_t address = type_address(heap, object);

	for (int i = 0; address && i < MOST_BASES; i++) {
		const struct type *type = type_at(heap, address);

		if (!strcmp(type->name, type_name))
			return true;
		address = type->base;
	}
	return false;
}

uint64_t object_instance_bytes(struct heap *heap, uint64_t type)
{
	return type_at(heap, type)->instance_bytes;
}

bool object_is_text(struct heap *heap, uint64_t string, const char *text)
{
	const struct cpython_offsets *offsets = &heap->python->offsets;
	size_t length = strlen(text);
	char read[MOST_NAME_BYTES];

	return string && length <= sizeof(read) &&
	       heap_word(heap, string + offsets->string_length) == length &&
	       remote_read(heap->python->vm.memory, string + offsets->ascii_data, read, length) &&
	       !memcmp(read, text, length);
}

/* Pointers to strings, which lie at even steps. */
struct strings {
	uint64_t first;
	uint64_t count;
	uint64_t step_bytes;
};

/* Names are interned, so their addresses mostly tell, which spares a fetch for each string. */
static int find_string(struct heap *heap, struct strings strings, const char *name)
{
	uint64_t known = GPOINTER_TO_SIZE(g_hash_table_lookup(heap->names, name));

	for (uint32_t i = 0; known && i < strings.count; i++)
		if (heap_word(heap, strings.first + i * strings.step_bytes) == known)
			return (int)i;
	for (uint32_t i = 0; i < strings.count; i++) {
		uint64_t string = heap_word(heap, strings.first + i * strings.step_bytes);

		if (object_is_text(heap, string, name)) {
			g_hash_table_insert(heap->names, g_strdup(name), GSIZE_TO_POINTER(string));
			return (int)i;
		}
	}
	return -1;
}

/* The keys in a PyDictKeysObject. Each is followed by its value, unless the keys are shared. */
static struct strings keys_in(struct heap *heap, uint64_t keys)
{
	uint64_t size = heap_word(heap, keys + WORD);
	uint64_t index_bytes, count;

	if (heap->python->version >= 11) {
		bool has_hashes = !(uint8_t)(size >> 16);

		index_bytes = 1ULL << (size >> 8) % 64;
		count = heap_word(heap, keys + 3 * WORD);
		return (struct strings){ keys + 4 * WORD + index_bytes + has_hashes * WORD,
					 MIN(count, MOST_ENTRIES), (2 + has_hashes) * WORD };
	}
	index_bytes = size * (size <= UINT8_MAX ? 1 : size <= UINT16_MAX ? 2 : 4);
	count = heap_word(heap, keys + 4 * WORD);
	return (struct strings){ keys + 5 * WORD + index_bytes + WORD, MIN(count, MOST_ENTRIES),
				 3 * WORD };
}

/* `values` is 0 unless the keys are shared. */
static uint64_t look_up(struct heap *heap, uint64_t keys, uint64_t values, const char *name)
{
	struct strings strings = keys_in(heap, keys);
	int index = find_string(heap, strings, name);

	if (index < 0)
		return 0;
	if (!values)
		return heap_word(heap, strings.first + index * strings.step_bytes + WORD);
	if (heap->python->version < 13)
		return heap_word(heap, values + index * WORD);
	/* The values follow a word whose first byte is their capacity. */
	return index < (uint8_t)heap_word(heap, values)
		       ? heap_word(heap, values + WORD + index * WORD)
		       : 0;
}

uint64_t object_dict_get(struct heap *heap, uint64_t dict, const char *name)
{
	if (!object_is(heap, dict, "dict"))
		return 0;
	return look_up(heap, object_field(heap, dict, DICT_KEYS),
		       object_field(heap, dict, DICT_VALUES), name);
}

uint64_t object_dict_key_of(struct heap *heap, uint64_t dict, uint64_t value)
{
	struct strings keys;

	if (!object_is(heap, dict, "dict"))
		return 0;
	keys = keys_in(heap, object_field(heap, dict, DICT_KEYS));
	for (uint64_t i = 0, at = keys.first; i < keys.count; i++, at += keys.step_bytes)
		if (heap_word(heap, at + WORD) == value)
			return heap_word(heap, at);
	return 0;
}

/* A PyMemberDef has a name, a type and an offset, and then two more words. */
#define MEMBER_BYTES (5 * WORD)
#define MEMBER_IS_SLOT 16

static GHashTable *read_slots(struct heap *heap, uint64_t type)
{
	GHashTable *slots = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	uint64_t member = object_field(heap, type, TYPE_MEMBERS);

	for (int i = 0; member && i < MOST_MEMBERS; i++, member += MEMBER_BYTES) {
		g_autofree char *name = remote_string(heap->python->vm.memory,
						      heap_word(heap, member), MOST_NAME_BYTES);

		if (!name)
			break;
		if ((uint32_t)heap_word(heap, member + WORD) == MEMBER_IS_SLOT)
			g_hash_table_insert(slots, g_steal_pointer(&name),
					    GSIZE_TO_POINTER(heap_word(heap, member + 2 * WORD)));
	}
	return slots;
}

static uint64_t slot_offset(struct heap *heap, uint64_t address, const char *name)
{
	uint64_t offset = 0;

	for (int i = 0; address && !offset && i < MOST_BASES; i++) {
		struct type *type = type_at(heap, address);

		if (!*type->name)
			break;
		if (!type->slots)
			type->slots = read_slots(heap, address);
		offset = GPOINTER_TO_SIZE(g_hash_table_lookup(type->slots, name));
		address = type->base;
	}
	return offset;
}

/* From 3.11, an instance has only an array of values until something asks for its dict. */
static uint64_t managed_attribute(struct heap *heap, uint64_t object, const struct type *type,
				  const char *name)
{
	uint32_t version = heap->python->version;
	bool has_gil = heap->header_bytes == 2 * WORD;
	uint64_t dict = heap_word(heap, object - (has_gil ? 3 : 1) * WORD);
	uint64_t values = 0;

	if (version == 11)
		values = heap_word(heap, object - 4 * WORD);
	else if (version == 12 && dict & 1)
		values = dict + 1;
	else if (version >= 13 && !dict && type->flags & FLAG_INLINE_VALUES)
		values = object + type->instance_bytes;
	return values ? look_up(heap, type->shared_keys, values, name)
		      : object_dict_get(heap, dict, name);
}

uint64_t object_attribute(struct heap *heap, uint64_t object, const char *name)
{
	uint64_t address = type_address(heap, object), value = 0;
	uint64_t offset = slot_offset(heap, address, name);
	const struct type *type = type_at(heap, address);

	if (offset)
		value = heap_word(heap, object + offset);
	else if (heap->python->version >= 11 && type->flags & FLAG_MANAGED_DICT)
		value = managed_attribute(heap, object, type, name);
	else if (type->dict_offset > 0)
		value = object_dict_get(heap, heap_word(heap, object + type->dict_offset), name);
	return object_is(heap, value, "NoneType") ? 0 : value;
}

uint32_t object_integer(struct heap *heap, uint64_t integer)
{
	uint64_t size = object_field(heap, integer, FIELD_SIZE);
	/* From 3.12, the lowest two bits are the sign, and are 0 for a positive number. */
	bool is_positive = heap->python->version >= 12 ? !(size & 3) : (int64_t)size > 0;

	return is_positive && object_is_a(heap, integer, "int")
		       ? (uint32_t)object_field(heap, integer, 1)
		       : 0;
}

double object_float(struct heap *heap, uint64_t number)
{
	uint64_t bits = object_is(heap, number, "float") ? object_field(heap, number, 0) : 0;
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

uint64_t object_length(struct heap *heap, uint64_t object)
{
	const char *type = object_type_name(heap, object);

	if (!strcmp(type, "set"))
		return object_field(heap, object, SET_USED);
	if (!strcmp(type, "tuple") || !strcmp(type, "list") || !strcmp(type, "dict") ||
	    !strcmp(type, "collections.deque"))
		return object_field(heap, object, FIELD_SIZE);
	return 0;
}

/* From 3.14, a tuple's hash comes before its items. */
static uint64_t items_of(struct heap *heap, uint64_t sequence)
{
	if (object_is(heap, sequence, "tuple"))
		return sequence + heap->header_bytes + (heap->python->version >= 14 ? 2 : 1) * WORD;
	return object_is(heap, sequence, "list") ? object_field(heap, sequence, LIST_ITEMS) : 0;
}

uint64_t object_item(struct heap *heap, uint64_t sequence, uint64_t index)
{
	uint64_t items = items_of(heap, sequence);

	return items && index < object_field(heap, sequence, FIELD_SIZE)
		       ? heap_word(heap, items + index * WORD)
		       : 0;
}

int object_find_name(struct heap *heap, uint64_t tuple, const char *name)
{
	uint64_t count = object_length(heap, tuple);

	return find_string(heap,
			   (struct strings){ items_of(heap, tuple), MIN(count, MOST_NAMES), WORD },
			   name);
}

/* Each entry is a key and its hash. One that was removed has the hash -1. */
void object_set_part(struct heap *heap, uint64_t set, uint64_t part, uint64_t parts, GArray *items)
{
	uint64_t slots = object_field(heap, set, SET_MASK) + 1;
	uint64_t table = object_field(heap, set, SET_TABLE);

	if (slots > MOST_SET_SLOTS || slots / parts > MOST_SLOTS_IN_PART)
		return;
	for (uint64_t i = part * slots / parts; i < (part + 1) * slots / parts; i++) {
		uint64_t entry[2];

		if (!remote_read(heap->python->vm.memory, table + i * sizeof(entry), entry,
				 sizeof(entry)))
			return;
		if (entry[0] && entry[1] != UINT64_MAX)
			g_array_append_val(items, entry[0]);
	}
}

/* A block has a link to the one before, its items, and a link to the next. */
static void deque_items(struct heap *heap, uint64_t deque, uint64_t count, GArray *items)
{
	uint64_t block = object_field(heap, deque, DEQUE_FIRST_BLOCK);
	uint64_t index = object_field(heap, deque, DEQUE_FIRST_INDEX);

	for (uint64_t i = 0; i < count && block && index < DEQUE_BLOCK_ITEMS; i++) {
		uint64_t item = heap_word(heap, block + ++index * WORD);

		g_array_append_val(items, item);
		if (index == DEQUE_BLOCK_ITEMS) {
			block = heap_word(heap, block + (index + 1) * WORD);
			index = 0;
		}
	}
}

void object_items(struct heap *heap, uint64_t object, uint32_t most, GArray *items)
{
	uint64_t length = object_length(heap, object);
	uint64_t count = MIN(length, most);
	guint before = items->len;

	if (object_is(heap, object, "set")) {
		object_set_part(heap, object, 0, 1, items);
		g_array_set_size(items, MIN(items->len, before + most));
	} else if (object_is(heap, object, "collections.deque")) {
		deque_items(heap, object, count, items);
	} else {
		for (uint64_t i = 0; i < count; i++) {
			uint64_t item = object_item(heap, object, i);

			g_array_append_val(items, item);
		}
	}
}
