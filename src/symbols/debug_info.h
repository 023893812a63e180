/* Opens a module's DWARF, and gives the names and files of its entries. */
#pragma once

#include "symbols/module.h"

/* Deeper nesting of entries or types is taken for a loop in a corrupt file. */
#define DEBUG_INFO_MAX_DEPTH 128

struct debug_info {
	struct image *image;
	struct image *shared; /* dwz's file, or NULL */

	/* source.c's indexes of code, by address. */
	GArray *units;
	GHashTable *functions; /* a GArray for each unit that has been searched */

	/* variable.c's index, and how far it has come. */
	GHashTable *variables;
	Dwarf_CU *last_indexed;
	bool all_indexed;
	int64_t indexing_us;
};

/* NULL if the module has no usable DWARF. */
struct debug_info *debug_info_of(struct module *module);
void debug_info_destroy(struct debug_info *info);

const char *debug_info_string(Dwarf_Die *die, unsigned int attribute);
/* 0 if the entry has no such attribute. */
uint64_t debug_info_number(Dwarf_Die *die, unsigned int attribute);
/* The file that DW_AT_decl_file or DW_AT_call_file names, or NULL. */
const char *debug_info_file(Dwarf_Die *die, unsigned int attribute);
/* Returns the name with its scopes, as in "ns::Registry::mutex". The caller frees it. */
char *debug_info_qualified_name(Dwarf_Die *die);
/*
 * Returns the entry that has a unit's children: the unit itself or, if its DWARF is split, its twin
 * in the .dwo file.
 */
Dwarf_Die debug_info_contents(struct module *module, Dwarf_Die *unit);
