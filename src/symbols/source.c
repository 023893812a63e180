/*
 * Finds an address's unit and then its function, in indexes that are built on demand. From there it
 * descends through the inlined calls that hold the address.
 */
#include "symbols/source.h"

#include <dwarf.h>

#include "symbols/debug_info.h"
#include "symbols/demangle.h"
#include "symbols/sorted.h"

#define MAX_RANGES 1000000

/* A piece of the code of a unit or a function. */
struct extent {
	uint64_t start;
	uint64_t end;
	Dwarf_Die die;
};

static bool add_extents(GArray *extents, Dwarf_Die *die)
{
	struct extent extent = { .die = *die };
	ptrdiff_t offset = 0;
	Dwarf_Addr base;

	/* Code that the linker dropped is left at address 0. */
	while (extents->len < MAX_RANGES &&
	       (offset = dwarf_ranges(die, offset, &base, &extent.start, &extent.end)) > 0)
		if (extent.start && extent.start < extent.end)
			g_array_append_val(extents, extent);
	return offset >= 0;
}

/* From the units themselves, as clang writes no .debug_aranges. */
static void index_units(struct module *module, struct debug_info *info)
{
	Dwarf_CU *unit = NULL;
	bool sound = true;
	Dwarf_Die die;
	int status;

	info->units = g_array_new(FALSE, FALSE, sizeof(struct extent));
	info->functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	while (!(status = dwarf_get_units(info->image->dwarf, unit, &unit, NULL, NULL, &die, NULL)))
		sound &= die.addr && dwarf_tag(&die) != DW_TAG_invalid &&
			 add_extents(info->units, &die);
	if (status < 0 || !sound || !unit)
		module_warn_corrupt(module, "DWARF");
	g_array_sort(info->units, sorted_compare);
}

/* Functions may lie anywhere: a lambda's is inside a class inside another function. */
static void index_functions(GArray *functions, Dwarf_Die *parent, int depth, void **furthest)
{
	Dwarf_Die die;

	if (depth > DEBUG_INFO_MAX_DEPTH || dwarf_child(parent, &die))
		return;
	do {
		/* Corrupt sibling links could have entries visited exponentially often. */
		if (die.addr <= *furthest)
			return;
		*furthest = die.addr;
		if (dwarf_tag(&die) == DW_TAG_subprogram)
			add_extents(functions, &die);
		if (dwarf_tag(&die) != DW_TAG_inlined_subroutine)
			index_functions(functions, &die, depth + 1, furthest);
	} while (!dwarf_siblingof(&die, &die));
}

static struct extent *find_function(struct module *module, Dwarf_Die *unit, uint64_t address)
{
	struct debug_info *info = module->debug_info;
	GArray *functions = g_hash_table_lookup(info->functions, unit->addr);

	if (!functions) {
		Dwarf_Die contents = debug_info_contents(module, unit);
		void *furthest = contents.addr;

		functions = g_array_new(FALSE, FALSE, sizeof(struct extent));
		index_functions(functions, &contents, 0, &furthest);
		g_array_sort(functions, sorted_compare);
		g_hash_table_insert(info->functions, unit->addr, functions);
	}
	return sorted_find(functions, address);
}

static bool find_inner_scope(Dwarf_Die *scope, uint64_t address, Dwarf_Die *inner)
{
	if (dwarf_child(scope, inner))
		return false;
	do {
		int tag = dwarf_tag(inner);

		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
		    dwarf_haspc(inner, address) > 0)
			return true;
	} while (!dwarf_siblingof(inner, inner));
	return false;
}

/* Fills `calls` with the inlined calls at an address, outermost first. */
static size_t find_inlined(Dwarf_Die scope, uint64_t address, Dwarf_Die calls[DEBUG_INFO_MAX_DEPTH])
{
	size_t count = 0;
	Dwarf_Die inner;

	for (int depth = 0; depth < DEBUG_INFO_MAX_DEPTH; depth++) {
		if (!find_inner_scope(&scope, address, &inner))
			break;
		scope = inner;
		if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			calls[count++] = scope;
	}
	return count;
}

static const char *function_name(struct module *module, Dwarf_Die *die)
{
	const char *symbol = debug_info_string(die, DW_AT_linkage_name);
	g_autofree char *name = NULL;

	if (!symbol)
		symbol = debug_info_string(die, DW_AT_MIPS_linkage_name);
	if (symbol && demangle_is_mangled(symbol))
		name = demangle_function(symbol);
	else
		name = debug_info_qualified_name(die);
	return module_intern(module, name);
}

static void find_line(struct module *module, Dwarf_Die *unit, uint64_t address, struct frame *frame)
{
	Dwarf_Line *line = dwarf_getsrc_die(unit, address);
	Dwarf_Lines *lines;
	size_t count;
	int number;

	if (!line && dwarf_hasattr(unit, DW_AT_stmt_list) &&
	    dwarf_getsrclines(unit, &lines, &count))
		module_warn_corrupt(module, "DWARF");
	if (line && !dwarf_lineno(line, &number)) {
		frame->file = dwarf_linesrc(line, NULL, NULL);
		frame->line = MAX(number, 0);
	}
}

void source_expand(struct module *module, uint64_t address, struct frame frame, GArray *frames)
{
	struct debug_info *info = debug_info_of(module);
	struct extent *unit = NULL, *function = NULL;
	Dwarf_Die calls[DEBUG_INFO_MAX_DEPTH];
	size_t count = 0;

	if (info && !info->units)
		index_units(module, info);
	if (info)
		unit = sorted_find(info->units, address);
	if (unit) {
		find_line(module, &unit->die, address, &frame);
		function = find_function(module, &unit->die, address);
	}
	if (function)
		count = find_inlined(function->die, address, calls);
	while (count--) {
		struct frame inlined = frame;

		inlined.function = function_name(module, &calls[count]);
		inlined.inlined = true;
		if (inlined.function)
			g_array_append_val(frames, inlined);
		frame.file = debug_info_file(&calls[count], DW_AT_call_file);
		frame.line = debug_info_number(&calls[count], DW_AT_call_line);
	}
	if (function && !frame.function)
		frame.function = function_name(module, &function->die);
	g_array_append_val(frames, frame);
}
