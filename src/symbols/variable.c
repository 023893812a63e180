/*
 * Names an address in static data. The symbol table gives the variable, and DWARF its declaration
 * and the member. Exports are found here too, as both need the bias at which a module is loaded.
 */
#include <dwarf.h>

#include "base/each.h"
#include "symbols/debug_info.h"
#include "symbols/demangle.h"
#include "symbols/member_path.h"
#include "symbols/space.h"
#include "symbols/symtab.h"

/* DWARF has no index of data. In a huge program, the symbol must do for what is found too late. */
#define SEARCH_LIMIT_US (3 * G_USEC_PER_SEC)

static bool static_address(Dwarf_Die *variable, Dwarf_Addr *address)
{
	Dwarf_Attribute location, indexed;
	Dwarf_Block block;
	Dwarf_Op *ops;
	size_t count;

	/* Look at the first byte first: libdw keeps every expression that it has parsed. */
	if (dwarf_formblock(dwarf_attr(variable, DW_AT_location, &location), &block) ||
	    !block.length ||
	    (block.data[0] != DW_OP_addr && block.data[0] != DW_OP_addrx &&
	     block.data[0] != DW_OP_GNU_addr_index) ||
	    dwarf_getlocation(&location, &ops, &count) || count != 1)
		return false;
	*address = ops->number;
	return ops->atom == DW_OP_addr || (!dwarf_getlocation_attr(&location, ops, &indexed) &&
					   !dwarf_formaddr(&indexed, address));
}

static void index_scope(GHashTable *variables, Dwarf_Die *scope, int depth, void **furthest)
{
	Dwarf_Addr address;
	Dwarf_Die die;

	if (depth > DEBUG_INFO_MAX_DEPTH || dwarf_child(scope, &die))
		return;
	do {
		int tag = dwarf_tag(&die);

		if (die.addr <= *furthest)
			return;
		*furthest = die.addr;
		if (tag == DW_TAG_variable && static_address(&die, &address))
			g_hash_table_insert(variables, GSIZE_TO_POINTER(address),
					    g_memdup2(&die, sizeof(die)));
		else if (tag == DW_TAG_namespace || tag == DW_TAG_subprogram ||
			 tag == DW_TAG_lexical_block)
			index_scope(variables, &die, depth + 1, furthest);
	} while (!dwarf_siblingof(&die, &die));
}

/* Indexes units only until the variable turns up. */
static Dwarf_Die *find_die(struct module *module, uint64_t address)
{
	struct debug_info *info = debug_info_of(module);
	Dwarf_Die *found, unit;

	if (!info)
		return NULL;
	if (!info->variables)
		info->variables = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	while (!(found = g_hash_table_lookup(info->variables, GSIZE_TO_POINTER(address))) &&
	       !info->all_indexed && info->indexing_us < SEARCH_LIMIT_US) {
		int64_t began_us = g_get_monotonic_time();
		void *furthest = NULL;

		info->all_indexed = dwarf_get_units(info->image->dwarf, info->last_indexed,
						    &info->last_indexed, NULL, NULL, &unit, NULL);
		if (!info->all_indexed && unit.addr) {
			unit = debug_info_contents(module, &unit);
			index_scope(info->variables, &unit, 0, &furthest);
		}
		info->indexing_us += g_get_monotonic_time() - began_us;
	}
	return found;
}

static bool name_variable(struct module *module, uint64_t address, struct variable *variable)
{
	const struct symbol *symbol =
		module_is_intact(module) ? symtab_object(module, address) : NULL;
	g_autofree char *name = NULL;
	Dwarf_Die *die;
	GString *path;

	if (!symbol)
		return false;
	die = find_die(module, symbol->start);
	if (die)
		name = debug_info_qualified_name(die);
	if (!name)
		name = demangle_variable(symbol->name);
	path = g_string_new(name);
	*variable = (struct variable){
		.symbol = module_intern(module, name),
		.address = symbol->start + member_path_append(path, die, address - symbol->start),
		.file = die ? debug_info_file(die, DW_AT_decl_file) : NULL,
		.line = die ? debug_info_number(die, DW_AT_decl_line) : 0,
	};
	variable->name = g_string_free(path, FALSE);
	return true;
}

/* Only code is followed as it is mapped; a module's data lies at a fixed distance from its code. */
static bool find_bias(const struct region *region, uint64_t *bias)
{
	struct mapping mapping = {
		.start = region->start,
		.end = region->end,
		.file_offset = region->file_offset,
	};

	return region->module && module_bias(region->module, &mapping, bias);
}

/* V8 maps a part of its own code a second time, near its heap. That copy has no data beside it. */
static bool is_partial_copy(const struct space *space, const struct region *region, uint64_t bias)
{
	uint64_t other_bias;

	FOR_EACH (const struct region, other, space->regions)
		if (other->module == region->module &&
		    other->end - other->start > region->end - region->start &&
		    find_bias(other, &other_bias) && other_bias != bias)
			return true;
	return false;
}

bool space_find_bias(const struct space *space, const struct module *module, uint64_t *bias)
{
	FOR_EACH (const struct region, region, space->regions)
		if (region->module == module && find_bias(region, bias) &&
		    !is_partial_copy(space, region, *bias))
			return true;
	return false;
}

uint64_t space_find_export_of(const struct space *space, const char *modules, const char *name)
{
	struct module *module;
	struct range symbol;
	uint64_t bias;

	for (guint i = 0; (module = space_next_exporter(space, modules, name, &i, &symbol));)
		if (space_find_bias(space, module, &bias))
			return symbol.start + bias;
	return 0;
}

uint64_t space_find_export(const struct space *space, const char *name)
{
	return space_find_export_of(space, "*", name);
}

uint64_t space_find_symbol(const struct space *space, const struct module *module, const char *name)
{
	struct range symbol;
	uint64_t bias;

	if (!space_find_bias(space, module, &bias) || !module_is_intact((struct module *)module) ||
	    !symtab_find_private((struct module *)module, name, &symbol))
		return 0;
	return symbol.start + bias;
}

char *space_name_object(const struct space *space, const struct module *module, uint64_t address)
{
	const struct symbol *symbol;
	uint64_t bias;

	if (!space_find_bias(space, module, &bias) || !module_is_intact((struct module *)module))
		return NULL;
	symbol = symtab_object((struct module *)module, address - bias);
	return symbol ? demangle_variable(symbol->name) : NULL;
}

uint64_t space_find_bss(const struct space *space, const struct module *module,
			uint64_t *size_bytes)
{
	uint64_t bias, address;

	if (!space_find_bias(space, module, &bias))
		return 0;
	address = module_find_bss((struct module *)module, size_bytes);
	return address ? address + bias : 0;
}

static struct module *find_data(const struct space *space, uint64_t address, uint64_t *bias)
{
	for (guint i = space->regions->len; i--;) {
		const struct region *region = &g_array_index(space->regions, struct region, i);

		if (find_bias(region, bias) &&
		    module_has_data_at(region->module, address - *bias) &&
		    !is_partial_copy(space, region, *bias))
			return region->module;
	}
	return NULL;
}

const struct module *space_data_module(const struct space *space, uint64_t address)
{
	uint64_t bias;

	return find_data(space, address, &bias);
}

const char *space_data_module_name(const struct space *space, uint64_t address)
{
	const struct module *module = space_data_module(space, address);

	return module ? module->name : NULL;
}

bool space_variable(struct space *space, uint64_t address, struct variable *variable)
{
	uint64_t bias;
	struct module *module = find_data(space, address, &bias);

	if (!module || !name_variable(module, address - bias, variable))
		return false;
	variable->address += bias;
	return true;
}
