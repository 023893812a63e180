/*
 * Reads a running CPython's objects: their types, attributes and items.
 *
 * Every function takes any address, and checks the object's type. What is missing, unreadable or of
 * another type gives 0.
 */
#pragma once

#include "runtimes/cpython/cpython_vm.h"

struct heap {
	struct cpython *python; /* whose vm.memory is read */
	uint32_t header_bytes;	/* of a PyObject, which is larger without the GIL */
	GHashTable *types;	/* by address */
	GHashTable *names;	/* the address of the interned str that a name was last found as */
};

struct heap heap_create(struct cpython *python);
void heap_clear(struct heap *heap);
/* Types may be freed and their addresses used again, so the caller does this now and then. */
void heap_forget(struct heap *heap);

uint64_t heap_word(struct heap *heap, uint64_t address);
/* Returns the word with this index after an object's header. */
uint64_t object_field(struct heap *heap, uint64_t object, uint32_t index);

/* Returns the name of its type, or "". It lasts until heap_forget(). */
const char *object_type_name(struct heap *heap, uint64_t object);
bool object_is(struct heap *heap, uint64_t object, const char *type_name);
/* Whether its type has this name, or one that the type derives from has. */
bool object_is_a(struct heap *heap, uint64_t object, const char *type_name);
/* Returns the size of the instances of a type. */
uint64_t object_instance_bytes(struct heap *heap, uint64_t type);

/* Returns an attribute of an instance or a module. None gives 0, and classes are not searched. */
uint64_t object_attribute(struct heap *heap, uint64_t object, const char *name);
uint64_t object_dict_get(struct heap *heap, uint64_t dict, const char *name);
/* Returns the key under which a dict has this value. */
uint64_t object_dict_key_of(struct heap *heap, uint64_t dict, uint64_t value);
/* Returns the index of a name in a tuple, or -1. */
int object_find_name(struct heap *heap, uint64_t tuple, const char *name);

bool object_is_text(struct heap *heap, uint64_t string, const char *text);
/* Returns the lowest 30 bits of an int or a bool, or 0 if it is negative. */
uint32_t object_integer(struct heap *heap, uint64_t integer);
double object_float(struct heap *heap, uint64_t number);

/* The length of a tuple, list, set, deque or dict. */
uint64_t object_length(struct heap *heap, uint64_t object);
/* An item of a tuple or a list. */
uint64_t object_item(struct heap *heap, uint64_t sequence, uint64_t index);
/* Appends the first items of a list, set or deque to an array of uint64_t. */
void object_items(struct heap *heap, uint64_t object, uint32_t most, GArray *items);
/* Appends the items in one of `parts` equal parts of a set's table. */
void object_set_part(struct heap *heap, uint64_t set, uint64_t part, uint64_t parts, GArray *items);
