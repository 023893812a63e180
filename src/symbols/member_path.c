/*
 * Descends through a variable's DWARF type, at each step into the member or element that holds the
 * byte, until it meets the type of a lock.
 */
#include "symbols/member_path.h"

#include <dwarf.h>
#include <inttypes.h>

#include "base/patterns.h"
#include "symbols/debug_info.h"

#define MAX_DIMENSIONS 16
#define MAX_STEPS 1024

/* The qualified names of the types at which a path ends. */
#define LOCK_TYPES                                                                                 \
	"pthread_*_t sem_t mtx_t cnd_t once_flag _IO_lock_t omp_*lock_t "                          \
	"std::*mutex std::*condition_variable std::*condition_variable_any std::*once_flag "       \
	"std::*latch std::barrier<* std::counting_semaphore<* std::atomic<* std::__1::atomic<* "   \
	"std::sync::*::Mutex<* std::sync::*::RwLock<* std::sync::*::Condvar "                      \
	"std::sync::*::Barrier std::sync::*::Once core::sync::atomic::* lock_api::*"

/* A byte of an object. */
struct position {
	Dwarf_Die type;
	uint64_t offset;
};

struct descent {
	GString *path;
	unsigned int steps;
};

static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
	Dwarf_Attribute attribute;

	if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type))
		return false;
	/* With -fdebug-types-section, this is a stand-in for the type in a unit of its own. */
	return !dwarf_attr(type, DW_AT_signature, &attribute) ||
	       dwarf_formref_die(&attribute, type);
}

static uint64_t element_count(Dwarf_Die *subrange)
{
	if (dwarf_hasattr(subrange, DW_AT_count))
		return debug_info_number(subrange, DW_AT_count);
	return debug_info_number(subrange, DW_AT_upper_bound) + 1;
}

/* libdw needs a unit's language to size an array, and the units that dwz makes have none. */
static uint64_t size_of(const Dwarf_Die *type)
{
	Dwarf_Die at = *type, subrange;
	Dwarf_Word size_bytes;
	uint64_t count = 1;

	for (int depth = 0; depth < DEBUG_INFO_MAX_DEPTH; depth++) {
		if (dwarf_peel_type(&at, &at))
			return 0;
		if (dwarf_tag(&at) != DW_TAG_array_type)
			return dwarf_aggregate_size(&at, &size_bytes) ? 0 : count * size_bytes;
		for (int end = dwarf_child(&at, &subrange); !end;
		     end = dwarf_siblingof(&subrange, &subrange))
			count *= element_count(&subrange);
		if (!type_of(&at, &at))
			break;
	}
	return 0;
}

static bool enter_array(GString *path, struct position *at)
{
	uint64_t counts[MAX_DIMENSIONS], strides[MAX_DIMENSIONS], stride;
	Dwarf_Die element, subrange;
	size_t dimensions = 0;

	if (!type_of(&at->type, &element) || dwarf_child(&at->type, &subrange))
		return false;
	do
		counts[dimensions++] = element_count(&subrange);
	while (dimensions < MAX_DIMENSIONS && !dwarf_siblingof(&subrange, &subrange));
	stride = size_of(&element);
	for (size_t i = dimensions; i--; stride *= counts[i]) {
		if (!stride)
			return false;
		strides[i] = stride;
	}
	for (size_t i = 0; i < dimensions; i++) {
		g_string_append_printf(path, "[%" PRIu64 "]", at->offset / strides[i]);
		at->offset %= strides[i];
	}
	at->type = element;
	return true;
}

static bool member_holds(Dwarf_Die *member, uint64_t offset, struct position *inner)
{
	int tag = dwarf_tag(member);

	if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
	    dwarf_hasattr(member, DW_AT_declaration) || dwarf_hasattr(member, DW_AT_bit_size) ||
	    !type_of(member, &inner->type))
		return false;
	inner->offset = offset - debug_info_number(member, DW_AT_data_member_location);
	return inner->offset < size_of(&inner->type);
}

/* The insides of std::array or Rust's UnsafeCell are not in the user's source. */
static void append_member(GString *path, const char *type_name, Dwarf_Die *member)
{
	const char *name = debug_info_string(member, DW_AT_name);

	if (!name || (type_name && g_str_has_prefix(type_name, "core::")) ||
	    (type_name && g_str_has_prefix(type_name, "std::") && name[0] == '_'))
		return;
	g_string_append_printf(path, ".%s", name);
}

static bool descend(struct descent *descent, struct position *at, int depth);

/* Members may overlap, in a union or as empty base classes. One that leads to a lock is meant. */
static bool enter_members(struct descent *descent, struct position *at, const char *type_name,
			  int depth)
{
	size_t length = descent->path->len;
	g_autofree char *fallback_path = NULL;
	struct position inner, fallback = *at;
	Dwarf_Die member;

	if (dwarf_child(&at->type, &member))
		return false;
	do {
		if (!member_holds(&member, at->offset, &inner))
			continue;
		append_member(descent->path, type_name, &member);
		if (descend(descent, &inner, depth + 1)) {
			*at = inner;
			return true;
		}
		if (!fallback_path || dwarf_tag(&at->type) != DW_TAG_union_type) {
			g_free(fallback_path);
			fallback_path = g_strdup(descent->path->str + length);
			fallback = inner;
		}
		g_string_truncate(descent->path, length);
	} while (!dwarf_siblingof(&member, &member));
	g_string_append(descent->path, fallback_path ? fallback_path : "");
	*at = fallback;
	return false;
}

/* Goes as far in as it can. Returns true if it stopped at a lock. */
static bool descend(struct descent *descent, struct position *at, int depth)
{
	g_autofree char *type_name = NULL;
	Dwarf_Die type = at->type;

	if (depth > DEBUG_INFO_MAX_DEPTH || ++descent->steps > MAX_STEPS)
		return false;
	type_name = debug_info_qualified_name(&type);
	if (patterns_match(LOCK_TYPES, type_name))
		return true;
	switch (dwarf_tag(&type)) {
	case DW_TAG_typedef:
	case DW_TAG_const_type:
	case DW_TAG_volatile_type:
	case DW_TAG_atomic_type:
		return type_of(&type, &at->type) && descend(descent, at, depth + 1);
	case DW_TAG_array_type:
		return enter_array(descent->path, at) && descend(descent, at, depth + 1);
	case DW_TAG_structure_type:
	case DW_TAG_class_type:
	case DW_TAG_union_type:
		return enter_members(descent, at, type_name, depth);
	default:
		return false;
	}
}

uint64_t member_path_append(GString *path, Dwarf_Die *variable, uint64_t offset)
{
	struct descent descent = { .path = path };
	struct position at = { .offset = offset };

	if (variable && type_of(variable, &at.type) && descend(&descent, &at, 0))
		return offset - at.offset;
	if (at.offset)
		g_string_append_printf(path, "+0x%" PRIx64, at.offset);
	return offset;
}
