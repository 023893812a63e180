/*
 * Reads V8's objects. A *value* is one word: a small integer, or a reference to an object. Each
 * function checks the types of what it is given, so any word will do, and 0 is never an object.
 */
#pragma once

#include "bpf/abi/v8.h"
#include "symbols/symbols.h"
#include "target/remote.h"

/* The files in which V8 may be, apart from the program's own. */
#define V8_MODULES "libnode.*"

/* What differs between versions. Each is a type, or an offset in an object. */
struct v8_constants {
	struct v8_layout layout;
	uint32_t shared_type, script_type, scope_type, array_type, number_type, symbol_type;
	uint32_t map_type, debug_info_type, first_context_type, last_context_type;
	uint32_t function_context, shared_script;
	uint32_t scope_first_variable; /* an index */
};

struct v8_heap {
	const struct v8_constants *constants;
	struct remote *memory;
};

enum v8_support {
	V8_UNREADABLE, /* for now: the process is starting, or gone */
	V8_UNKNOWN,    /* a version or a build that is not known */
	V8_KNOWN,
};

/* Returns the file that has the process's V8, or NULL. */
const struct module *v8_find_module(const struct space *space);
enum v8_support v8_read_constants(const struct space *space, struct remote *memory,
				  struct v8_constants *constants);

#define V8_NO_TYPE UINT32_MAX

uint32_t v8_type(struct v8_heap heap, uint64_t value);
/* Returns the word at this offset in an object, or 0. */
uint64_t v8_field(struct v8_heap heap, uint64_t object, uint64_t offset);

static inline bool v8_is_integer(uint64_t value)
{
	return !(uint32_t)value;
}

static inline int32_t v8_integer(uint64_t value)
{
	return value >> 32;
}

/* Returns a small integer or a boxed number. Any other value gives NAN. */
double v8_number(struct v8_heap heap, uint64_t value);
/* Returns a function's SharedFunctionInfo, or 0 for any other value. */
uint64_t v8_shared_of(struct v8_heap heap, uint64_t function);

bool v8_is_context(struct v8_heap heap, uint64_t value);

bool v8_is_string(struct v8_heap heap, uint64_t value);
/* Returns 0 for what is not a string. */
uint32_t v8_string_length(struct v8_heap heap, uint64_t string);
/* Reads `count` UTF-16 units from index `from`. Returns false unless all could be read. */
bool v8_string_read(struct v8_heap heap, uint64_t string, uint32_t from, uint32_t count,
		    gunichar2 *units);
/* Returns a string in UTF-8, to be freed; or NULL if it is empty, very long or unreadable. */
char *v8_text(struct v8_heap heap, uint64_t string);

/* Reads an object's own field. Objects that are kept as dictionaries are not read. */
bool v8_find_property(struct v8_heap heap, uint64_t object, const char *name, uint64_t *value);
/* The same, with 0 for one that is not found. */
uint64_t v8_property(struct v8_heap heap, uint64_t object, const char *name);
/* Returns an element of an Array, or 0. */
uint64_t v8_element(struct v8_heap heap, uint64_t array, uint32_t index);
