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

struct objects objects_create(struct cpython *python)
{
	return (struct objects){ python, python->offsets.object_type + WORD,
				 g_hash_table_new_full(NULL, NULL, NULL, destroy_type),
				 g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) };
}

void objects_clear(struct objects *objects)
{
	g_hash_table_unref(objects->types);
	g_hash_table_unref(objects->names);
}

void objects_forget(struct objects *objects)
{
	g_hash_table_remove_all(objects->types);
	g_hash_table_remove_all(objects->names);
}

uint64_t objects_word(struct objects *objects, uint64_t address)
{
	return remote_word(objects->python->vm.memory, address);
}

uint64_t object_field(struct objects *objects, uint64_t object, uint32_t index)
{
	return object ? objects_word(objects, object + objects->header_bytes + index * WORD) : 0;
}

/* The field ht_cached_keys, which has the keys of instances that have no dict of their own. */
static uint32_t shared_keys_field(uint32_t version)
{
	return version <= 11 ? 107 : version <= 14 ? 108 : 109;
}

static struct type *type_at(struct objects *objects, uint64_t address)
{
	static struct type unknown = { .name = "" };
	struct remote *memory = objects->python->vm.memory;
	struct type *type = g_hash_table_lookup(objects->types, GSIZE_TO_POINTER(address));
	struct type read;

	if (type || !address || g_hash_table_size(objects->types) >= MOST_TYPES)
		return type ? type : &unknown;
	read = (struct type){
		remote_string(memory, object_field(objects, address, TYPE_NAME), MOST_NAME_BYTES),
		object_field(objects, address, TYPE_BASE),
		object_field(objects, address, TYPE_FLAGS),
		object_field(objects, address, TYPE_INSTANCE_BYTES),
		(int64_t)object_field(objects, address, TYPE_DICT_OFFSET),
		object_field(objects, address, shared_keys_field(objects->python->version)),
		NULL,
	};
	if (!read.name || remote_is_spent(memory)) {
		g_free(read.name);
		return &unknown;
	}
	type = g_memdup2(&read, sizeof(read));
	g_hash_table_insert(objects->types, GSIZE_TO_POINTER(address), type);
	return type;
}

static uint64_t type_address(struct objects *objects, uint64_t object)
{
	return object && object % WORD == 0
		       ? objects_word(objects, object + objects->python->offsets.object_type)
		       : 0;
}

const char *object_type_name(struct objects *objects, uint64_t object)
{
	return type_at(objects, type_address(objects, object))->name;
}

bool object_is(struct objects *objects, uint64_t object, const char *type_name)
{
	return !strcmp(object_type_name(objects, object), type_name);
}

bool object_is_a(struct objects *objects, uint64_t object, const char *type_name)
{
	uint64_t address = type_address(objects, object);

	for (int i = 0; address && i < MOST_BASES; i++) {
		const struct type *type = type_at(objects, address);

		if (!strcmp(type->name, type_name))
			return true;
		address = type->base;
	}
	return false;
}

uint64_t object_instance_bytes(struct objects *objects, uint64_t type)
{
	return type_at(objects, type)->instance_bytes;
}

bool object_is_text(struct objects *objects, uint64_t string, const char *text)
{
	const struct cpython_offsets *offsets = &objects->python->offsets;
	size_t length = strlen(text);
	char read[MOST_NAME_BYTES];

	return string && length <= sizeof(read) &&
	       objects_word(objects, string + offsets->string_length) == length &&
	       remote_read(objects->python->vm.memory, string + offsets->ascii_data, read, length) &&
	       !memcmp(read, text, length);
}

/* Pointers to strings, which lie at even steps. */
struct strings {
	uint64_t first;
	uint64_t count;
	uint64_t step_bytes;
};

/* Names are interned, so their addresses mostly tell, which spares a fetch for each string. */
static int find_string(struct objects *objects, struct strings strings, const char *name)
{
	uint64_t known = GPOINTER_TO_SIZE(g_hash_table_lookup(objects->names, name));

	for (uint32_t i = 0; known && i < strings.count; i++)
		if (objects_word(objects, strings.first + i * strings.step_bytes) == known)
			return (int)i;
	for (uint32_t i = 0; i < strings.count; i++) {
		uint64_t string = objects_word(objects, strings.first + i * strings.step_bytes);

		if (object_is_text(objects, string, name)) {
			g_hash_table_insert(objects->names, g_strdup(name), GSIZE_TO_POINTER(string));
			return (int)i;
		}
	}
	return -1;
}

/* The keys in a PyDictKeysObject. Each is followed by its value, unless the keys are shared. */
static struct strings keys_in(struct objects *objects, uint64_t keys)
{
	uint64_t size = objects_word(objects, keys + WORD);
	uint64_t index_bytes, count;

	if (objects->python->version >= 11) {
		bool has_hashes = !(uint8_t)(size >> 16);

		index_bytes = 1ULL << (size >> 8) % 64;
		count = objects_word(objects, keys + 3 * WORD);
		return (struct strings){ keys + 4 * WORD + index_bytes + has_hashes * WORD,
					 MIN(count, MOST_ENTRIES), (2 + has_hashes) * WORD };
	}
	index_bytes = size * (size <= UINT8_MAX ? 1 : size <= UINT16_MAX ? 2 : 4);
	count = objects_word(objects, keys + 4 * WORD);
	return (struct strings){ keys + 5 * WORD + index_bytes + WORD, MIN(count, MOST_ENTRIES),
				 3 * WORD };
}

/* `values` is 0 unless the keys are shared. */
static uint64_t look_up(struct objects *objects, uint64_t keys, uint64_t values, const char *name)
{
	struct strings strings = keys_in(objects, keys);
	int index = find_string(objects, strings, name);

	if (index < 0)
		return 0;
	if (!values)
		return objects_word(objects, strings.first + index * strings.step_bytes + WORD);
	if (objects->python->version < 13)
		return objects_word(objects, values + index * WORD);
	/* The values follow a word whose first byte is their capacity. */
	return index < (uint8_t)objects_word(objects, values)
		       ? objects_word(objects, values + WORD + index * WORD)
		       : 0;
}

uint64_t object_dict_get(struct objects *objects, uint64_t dict, const char *name)
{
	if (!object_is(objects, dict, "dict"))
		return 0;
	return look_up(objects, object_field(objects, dict, DICT_KEYS),
		       object_field(objects, dict, DICT_VALUES), name);
}

uint64_t object_dict_key_of(struct objects *objects, uint64_t dict, uint64_t value)
{
	struct strings keys;

	if (!object_is(objects, dict, "dict"))
		return 0;
	keys = keys_in(objects, object_field(objects, dict, DICT_KEYS));
	for (uint64_t i = 0, at = keys.first; i < keys.count; i++, at += keys.step_bytes)
		if (objects_word(objects, at + WORD) == value)
			return objects_word(objects, at);
	return 0;
}

/* A PyMemberDef has a name, a type and an offset, and then two more words. */
#define MEMBER_BYTES (5 * WORD)
#define MEMBER_IS_SLOT 16

static GHashTable *read_slots(struct objects *objects, uint64_t type)
{
	GHashTable *slots = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	uint64_t member = object_field(objects, type, TYPE_MEMBERS);

	for (int i = 0; member && i < MOST_MEMBERS; i++, member += MEMBER_BYTES) {
		g_autofree char *name = remote_string(
			objects->python->vm.memory, objects_word(objects, member), MOST_NAME_BYTES);

		if (!name)
			break;
		if ((uint32_t)objects_word(objects, member + WORD) == MEMBER_IS_SLOT)
			g_hash_table_insert(
				slots, g_steal_pointer(&name),
				GSIZE_TO_POINTER(objects_word(objects, member + 2 * WORD)));
	}
	return slots;
}

static uint64_t slot_offset(struct objects *objects, uint64_t address, const char *name)
{
	uint64_t offset = 0;

	for (int i = 0; address && !offset && i < MOST_BASES; i++) {
		struct type *type = type_at(objects, address);

		if (!*type->name)
			break;
		if (!type->slots)
			type->slots = read_slots(objects, address);
		offset = GPOINTER_TO_SIZE(g_hash_table_lookup(type->slots, name));
		address = type->base;
	}
	return offset;
}

/* From 3.11, an instance has only an array of values until something asks for its dict. */
static uint64_t managed_attribute(struct objects *objects, uint64_t object, const struct type *type,
				  const char *name)
{
	uint32_t version = objects->python->version;
	bool has_gil = objects->header_bytes == 2 * WORD;
	uint64_t dict = objects_word(objects, object - (has_gil ? 3 : 1) * WORD);
	uint64_t values = 0;

	if (version == 11)
		values = objects_word(objects, object - 4 * WORD);
	else if (version == 12 && dict & 1)
		values = dict + 1;
	else if (version >= 13 && !dict && type->flags & FLAG_INLINE_VALUES)
		values = object + type->instance_bytes;
	return values ? look_up(objects, type->shared_keys, values, name)
		      : object_dict_get(objects, dict, name);
}

uint64_t object_attribute(struct objects *objects, uint64_t object, const char *name)
{
	uint64_t address = type_address(objects, object), value = 0;
	uint64_t offset = slot_offset(objects, address, name);
	const struct type *type = type_at(objects, address);

	if (offset)
		value = objects_word(objects, object + offset);
	else if (objects->python->version >= 11 && type->flags & FLAG_MANAGED_DICT)
		value = managed_attribute(objects, object, type, name);
	else if (type->dict_offset > 0)
		value = object_dict_get(objects, objects_word(objects, object + type->dict_offset),
					name);
	return object_is(objects, value, "NoneType") ? 0 : value;
}

uint32_t object_integer(struct objects *objects, uint64_t integer)
{
	uint64_t size = object_field(objects, integer, FIELD_SIZE);
	/* From 3.12, the lowest two bits are the sign, and are 0 for a positive number. */
	bool is_positive = objects->python->version >= 12 ? !(size & 3) : (int64_t)size > 0;

	return is_positive && object_is_a(objects, integer, "int")
		       ? (uint32_t)object_field(objects, integer, 1)
		       : 0;
}

double object_float(struct objects *objects, uint64_t number)
{
	uint64_t bits = object_is(objects, number, "float") ? object_field(objects, number, 0) : 0;
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

uint64_t object_length(struct objects *objects, uint64_t object)
{
	const char *type = object_type_name(objects, object);

	if (!strcmp(type, "set"))
		return object_field(objects, object, SET_USED);
	if (!strcmp(type, "tuple") || !strcmp(type, "list") || !strcmp(type, "dict") ||
	    !strcmp(type, "collections.deque"))
		return object_field(objects, object, FIELD_SIZE);
	return 0;
}

/* From 3.14, a tuple's hash comes before its items. */
static uint64_t items_of(struct objects *objects, uint64_t sequence)
{
	if (object_is(objects, sequence, "tuple"))
		return sequence + objects->header_bytes +
		       (objects->python->version >= 14 ? 2 : 1) * WORD;
	return object_is(objects, sequence, "list") ? object_field(objects, sequence, LIST_ITEMS)
						    : 0;
}

uint64_t object_item(struct objects *objects, uint64_t sequence, uint64_t index)
{
	uint64_t items = items_of(objects, sequence);

	return items && index < object_field(objects, sequence, FIELD_SIZE)
		       ? objects_word(objects, items + index * WORD)
		       : 0;
}

int object_find_name(struct objects *objects, uint64_t tuple, const char *name)
{
	uint64_t count = object_length(objects, tuple);

	return find_string(
		objects, (struct strings){ items_of(objects, tuple), MIN(count, MOST_NAMES), WORD },
		name);
}

/* Each entry is a key and its hash. One that was removed has the hash -1. */
void object_set_part(struct objects *objects, uint64_t set, uint64_t part, uint64_t parts,
		     GArray *items)
{
	uint64_t slots = object_field(objects, set, SET_MASK) + 1;
	uint64_t table = object_field(objects, set, SET_TABLE);

	if (slots > MOST_SET_SLOTS || slots / parts > MOST_SLOTS_IN_PART)
		return;
	for (uint64_t i = part * slots / parts; i < (part + 1) * slots / parts; i++) {
		uint64_t entry[2];

		if (!remote_read(objects->python->vm.memory, table + i * sizeof(entry), entry,
				 sizeof(entry)))
			return;
		if (entry[0] && entry[1] != UINT64_MAX)
			g_array_append_val(items, entry[0]);
	}
}

/* A block has a link to the one before, its items, and a link to the next. */
static void deque_items(struct objects *objects, uint64_t deque, uint64_t count, GArray *items)
{
	uint64_t block = object_field(objects, deque, DEQUE_FIRST_BLOCK);
	uint64_t index = object_field(objects, deque, DEQUE_FIRST_INDEX);

	for (uint64_t i = 0; i < count && block && index < DEQUE_BLOCK_ITEMS; i++) {
		uint64_t item = objects_word(objects, block + ++index * WORD);

		g_array_append_val(items, item);
		if (index == DEQUE_BLOCK_ITEMS) {
			block = objects_word(objects, block + (index + 1) * WORD);
			index = 0;
		}
	}
}

void object_items(struct objects *objects, uint64_t object, uint32_t most, GArray *items)
{
	uint64_t length = object_length(objects, object);
	uint64_t count = MIN(length, most);
	guint before = items->len;

	if (object_is(objects, object, "set")) {
		object_set_part(objects, object, 0, 1, items);
		g_array_set_size(items, MIN(items->len, before + most));
	} else if (object_is(objects, object, "collections.deque")) {
		deque_items(objects, object, count, items);
	} else {
		for (uint64_t i = 0; i < count; i++) {
			uint64_t item = object_item(objects, object, i);

			g_array_append_val(items, item);
		}
	}
}
