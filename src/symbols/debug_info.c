/*
 * Opens a module's DWARF at its first use, if it fits the budget of memory. A qualified name is
 * found by descending from the unit to the entry, since an entry has no link to its parent.
 */
#include "symbols/debug_info.h"

#include <dwarf.h>
#include <inttypes.h>

#include "symbols/debug_file.h"

#define MAX_REFERENCES 8

/* It warns if the DWARF does not fit. */
static bool fits_budget(struct module *module, const struct image *image)
{
	uint64_t size_bytes = image_dwarf_size_bytes(image, DWARF_NAMES);

	if (size_bytes <= module->symbols->dwarf_budget_bytes)
		return true;
	warnings_add(
		module->symbols->warnings,
		"the DWARF of %s needs %" PRIu64 " MB, which is more than is left for it: its "
		"names come from symbols, without lines; give lockprof's cgroup more memory, or "
		"set LOCKPROF_DWARF_MB",
		module->path, (size_bytes + (1 << 20) - 1) >> 20);
	return false;
}

static void open_dwarf(struct module *module, struct debug_info *info)
{
	struct image *image = module_image(module), *shared;
	uint64_t *budget_bytes = &module->symbols->dwarf_budget_bytes;

	if (!image_has_debug_info(image))
		image = debug_file_find(module);
	if (!image_has_debug_info(image))
		return;
	if (image_needs_zstd(image)) {
		warnings_add(
			module->symbols->warnings,
			"the DWARF of %s is compressed with zstd, which needs elfutils 0.189: some "
			"names are missing; objcopy --decompress-debug-sections mends that",
			module->path);
		return;
	}
	if (!fits_budget(module, image))
		return;
	info->image = image_open_dwarf(image, DWARF_NAMES, budget_bytes);
	if (!info->image) {
		module_warn_corrupt(module, "DWARF");
		return;
	}
	shared = debug_file_open_shared(module, image);
	if (shared)
		info->shared = image_open_dwarf(shared, DWARF_NAMES, budget_bytes);
	if (info->shared)
		dwarf_setalt(info->image->dwarf, info->shared->dwarf);
	image_close(shared);
}

struct debug_info *debug_info_of(struct module *module)
{
	if (!module->debug_info) {
		module->debug_info = g_new0(struct debug_info, 1);
		open_dwarf(module, module->debug_info);
	}
	return module->debug_info->image ? module->debug_info : NULL;
}

void debug_info_destroy(struct debug_info *info)
{
	g_clear_pointer(&info->units, g_array_unref);
	g_clear_pointer(&info->functions, g_hash_table_unref);
	g_clear_pointer(&info->variables, g_hash_table_unref);
	image_close(info->image);
	image_close(info->shared);
	g_free(info);
}

static bool is_harmless(const char *folder, const char *name)
{
	g_autofree char *path =
		g_canonicalize_filename(name, folder && *folder == '/' ? folder : "/");

	return !g_file_test(path, G_FILE_TEST_EXISTS) || g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

/* libdw opens the file itself, beside the module or where it was compiled. A FIFO would stop it. */
Dwarf_Die debug_info_contents(struct module *module, Dwarf_Die *unit)
{
	const char *name = debug_info_string(unit, DW_AT_dwo_name)
				   ?: debug_info_string(unit, DW_AT_GNU_dwo_name);
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", module->debug_info->image->fd);
	g_autofree char *own_path = name ? g_file_read_link(link, NULL) : NULL;
	g_autofree char *beside = own_path ? g_path_get_dirname(own_path) : NULL;
	const char *compiled_in = debug_info_string(unit, DW_AT_comp_dir);
	Dwarf_Die split = { 0 };

	if (!name)
		return *unit;
	if (beside && compiled_in && *compiled_in == '/' && is_harmless(beside, name) &&
	    is_harmless(compiled_in, name) &&
	    !dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL) && split.addr)
		return split;
	warnings_add(module->symbols->warnings,
		     "the DWARF of %s is split, and some of its .dwo files are not where it was "
		     "compiled: inlined functions and members have no names",
		     module->path);
	return *unit;
}

const char *debug_info_string(Dwarf_Die *die, unsigned int attribute)
{
	Dwarf_Attribute value;

	return dwarf_formstring(dwarf_attr_integrate(die, attribute, &value));
}

uint64_t debug_info_number(Dwarf_Die *die, unsigned int attribute)
{
	Dwarf_Attribute value;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), &number) ? 0 : number;
}

/* Not dwarf_decl_file(), which refuses DWARF 5's file 0. */
const char *debug_info_file(Dwarf_Die *die, unsigned int attribute)
{
	Dwarf_Attribute value;
	Dwarf_Files *files;
	Dwarf_Half version;
	Dwarf_Word index;
	Dwarf_Die unit;

	if (dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), &index) ||
	    !dwarf_cu_die(value.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
	    (!index && version < 5) || dwarf_getsrcfiles(&unit, &files, NULL))
		return NULL;
	return dwarf_filesrc(files, index, NULL, NULL);
}

/* A definition stands outside its scopes; the declaration that it refers to is inside them. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
	Dwarf_Attribute reference;
	Dwarf_Die next;

	for (int i = 0; i < MAX_REFERENCES; i++) {
		if (!dwarf_attr(&die, DW_AT_abstract_origin, &reference) &&
		    !dwarf_attr(&die, DW_AT_specification, &reference))
			break;
		if (!dwarf_formref_die(&reference, &next))
			break;
		die = next;
	}
	return die;
}

/* Entries are laid out depth first, so this is the last child that does not come after `die`. */
static bool child_towards(Dwarf_Die *parent, const Dwarf_Die *die, Dwarf_Die *child)
{
	Dwarf_Die next;

	if (dwarf_child(parent, child))
		return false;
	while (!dwarf_siblingof(child, &next) && next.addr <= die->addr)
		*child = next;
	return child->addr <= die->addr;
}

/* With -fdebug-types-section, a class is a stand-in for the one in a unit of its own. */
static const char *name_of(Dwarf_Die *die)
{
	Dwarf_Attribute signature;
	Dwarf_Die type;

	if (dwarf_formref_die(dwarf_attr(die, DW_AT_signature, &signature), &type))
		die = &type;
	return debug_info_string(die, DW_AT_name);
}

static void append_component(GString *name, Dwarf_Die *die, bool in_nameless_type)
{
	const char *component = name_of(die);

	/* A lambda's class has no name, and without one the operator would seem its function's. */
	if (in_nameless_type && !g_strcmp0(component, "operator()"))
		component = "{lambda}::operator()";
	if (component)
		g_string_append_printf(name, "%s%s", name->len ? "::" : "", component);
}

static void append_qualified(GString *name, Dwarf_Die die, unsigned int budget)
{
	Dwarf_Die scope, child;

	die = declaration_of(die);
	if (!dwarf_diecu(&die, &scope, NULL, NULL))
		return;
	for (int depth = 0; depth < DEBUG_INFO_MAX_DEPTH; depth++) {
		if (!child_towards(&scope, &die, &child) || child.addr == die.addr)
			break;
		scope = child;
		if (budget && dwarf_tag(&scope) == DW_TAG_subprogram && !name->len)
			append_qualified(name, scope, budget - 1);
		else
			append_component(name, &scope, false);
	}
	append_component(name, &die, !name_of(&scope));
}

char *debug_info_qualified_name(Dwarf_Die *die)
{
	GString *name;

	if (!debug_info_string(die, DW_AT_name))
		return NULL;
	name = g_string_new(NULL);
	append_qualified(name, *die, 2);
	return g_string_free(name, FALSE);
}
