/*
 * Merges a module's symbol tables into one array of functions and one of variables, with the best
 * name for each address. Look-ups by name scan the module's own table, and are cached.
 */
#include "symbols/symtab.h"

#include "symbols/debug_file.h"
#include "symbols/go_table.h"
#include "symbols/sorted.h"

#define VERSION_HIDDEN 0x8000
/* How many symbols may lie inside another, as entry points of hand-written code do. */
#define MAX_NESTED 8

struct symtab {
	GArray *functions; /* by address; NULL until a name is asked for */
	GArray *objects;
	GArray *unstripped; /* the functions that a stripped file still names; NULL until needed */
	struct image *embedded;
	bool is_stripped;
	GHashTable *exports; /* names looked up so far: struct range, or NULL */
};

/* One .symtab or .dynsym. */
struct table {
	Elf_Data *symbols;
	Elf_Data *names;
	Elf_Data *versions;
	size_t count;
};

static struct table table_open(const struct image *image, uint32_t type)
{
	Elf_Scn *section = image_section_of_type(image, type);
	struct table table = { .symbols = image_data(section) };
	GElf_Shdr header;

	if (!table.symbols || !gelf_getshdr(section, &header))
		return table;
	table.names = image_data(elf_getscn(image->elf, header.sh_link));
	if (!table.names || ((char *)table.names->d_buf)[table.names->d_size - 1])
		return table;
	if (type == SHT_DYNSYM)
		table.versions = image_data(image_section_of_type(image, SHT_GNU_versym));
	table.count = table.symbols->d_size / gelf_fsize(image->elf, ELF_T_SYM, 1, EV_CURRENT);
	return table;
}

/* The name of a symbol that is defined here and has a size, else NULL. */
static const char *table_get(const struct table *table, size_t index, GElf_Sym *symbol)
{
	const char *name;

	if (!gelf_getsym(table->symbols, index, symbol) || symbol->st_shndx == SHN_UNDEF ||
	    !symbol->st_size || symbol->st_name >= table->names->d_size)
		return NULL;
	name = (const char *)table->names->d_buf + symbol->st_name;
	return *name ? name : NULL;
}

/* A version kept only for old programs, such as cfree. */
static bool is_obsolete(const struct table *table, size_t index)
{
	GElf_Versym version;

	return table->versions && gelf_getversym(table->versions, index, &version) &&
	       version & VERSION_HIDDEN;
}

/* The public name has the fewest underscores; then it is the exported one, and the shortest. */
static uint32_t rank(const struct table *table, size_t index, const char *name, bool exported)
{
	uint32_t underscores = MIN(strspn(name, "_"), 15);
	bool is_private = !exported || is_obsolete(table, index);

	return underscores << 24 | is_private << 16 | strnlen(name, 255);
}

static bool add_table(struct module *module, const struct image *image, uint32_t type,
		      GArray *functions, GArray *objects)
{
	struct table table = table_open(image, type);

	if (!table.count && image_section_of_type(image, type))
		module_warn_corrupt(module, "symbols");
	for (size_t i = 0; i < table.count; i++) {
		GElf_Sym raw;
		struct symbol symbol = { .name = table_get(&table, i, &raw) };

		if (!symbol.name)
			continue;
		symbol.start = raw.st_value;
		symbol.size_bytes = MIN(raw.st_size, UINT32_MAX);
		symbol.rank = rank(&table, i, symbol.name, type == SHT_DYNSYM);
		if (GELF_ST_TYPE(raw.st_info) == STT_FUNC)
			g_array_append_val(functions, symbol);
		else if (GELF_ST_TYPE(raw.st_info) == STT_OBJECT && objects)
			g_array_append_val(objects, symbol);
	}
	return table.count;
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	int order = ascending(a->start, b->start) ?: ascending(a->rank, b->rank);

	return order ?: strcmp(a->name, b->name);
}

static void sort_and_drop_aliases(GArray *array)
{
	struct symbol *symbols = (struct symbol *)array->data;
	guint kept = 0;

	g_array_sort(array, compare_symbols);
	for (guint i = 0; i < array->len; i++) {
		if (!kept || symbols[kept - 1].start != symbols[i].start)
			symbols[kept++] = symbols[i];
	}
	g_array_set_size(array, kept);
}

static struct symtab *symtab_of(struct module *module)
{
	if (!module->symtab) {
		module->symtab = g_new0(struct symtab, 1);
		module->symtab->exports =
			g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	}
	return module->symtab;
}

static struct symtab *load(struct module *module)
{
	struct symtab *symtab = symtab_of(module);
	struct image *image = module_image(module);
	GArray *functions, *objects;

	if (symtab->functions)
		return symtab;
	functions = symtab->functions = g_array_new(FALSE, FALSE, sizeof(struct symbol));
	objects = symtab->objects = g_array_new(FALSE, FALSE, sizeof(struct symbol));
	add_table(module, image, SHT_DYNSYM, functions, objects);
	if (!add_table(module, image, SHT_SYMTAB, functions, objects) &&
	    !add_table(module, debug_file_find(module), SHT_SYMTAB, functions, objects)) {
		symtab->embedded = debug_file_open_embedded(module);
		symtab->is_stripped =
			!add_table(module, symtab->embedded, SHT_SYMTAB, functions, objects) &&
			!go_table_list(module, functions);
	}
	sort_and_drop_aliases(functions);
	sort_and_drop_aliases(objects);
	return symtab;
}

void symtab_destroy(struct symtab *symtab)
{
	g_clear_pointer(&symtab->functions, g_array_unref);
	g_clear_pointer(&symtab->objects, g_array_unref);
	g_clear_pointer(&symtab->unstripped, g_array_unref);
	g_hash_table_unref(symtab->exports);
	image_close(symtab->embedded);
	g_free(symtab);
}

static const struct symbol *find(GArray *symbols, uint64_t address)
{
	guint above = sorted_count_up_to(symbols, address);

	for (guint i = 1; i <= MIN(above, MAX_NESTED); i++) {
		const struct symbol *symbol = &g_array_index(symbols, struct symbol, above - i);

		if (address - symbol->start < symbol->size_bytes)
			return symbol;
	}
	return NULL;
}

const struct symbol *symtab_function(struct module *module, uint64_t address)
{
	return find(load(module)->functions, address);
}

const struct symbol *symtab_object(struct module *module, uint64_t address)
{
	return find(load(module)->objects, address);
}

const GArray *symtab_list_functions(struct module *module)
{
	return load(module)->functions;
}

bool symtab_is_stripped(struct module *module)
{
	return load(module)->is_stripped;
}

static struct range *search_name(struct module *module, uint32_t type, const char *wanted)
{
	struct table table = table_open(module_image(module), type);

	for (size_t i = 0; i < table.count; i++) {
		GElf_Sym raw;
		const char *name = table_get(&table, i, &raw);

		if (name && !strcmp(name, wanted) && !is_obsolete(&table, i) &&
		    (GELF_ST_TYPE(raw.st_info) == STT_FUNC ||
		     GELF_ST_TYPE(raw.st_info) == STT_OBJECT)) {
			struct range range = { raw.st_value, raw.st_value + raw.st_size };

			return g_memdup2(&range, sizeof(range));
		}
	}
	return NULL;
}

static bool find_name(struct module *module, uint32_t type, const char *name,
		      struct range *function)
{
	GHashTable *known = symtab_of(module)->exports;
	g_autofree char *key = g_strdup_printf("%u %s", type, name);
	struct range *range;

	if (!g_hash_table_lookup_extended(known, key, NULL, (void **)&range)) {
		range = search_name(module, type, name);
		g_hash_table_insert(known, g_steal_pointer(&key), range);
	}
	if (range)
		*function = *range;
	return range;
}

bool symtab_find_export(struct module *module, const char *name, struct range *function)
{
	return find_name(module, SHT_DYNSYM, name, function);
}

/* A large program's .symtab is large too; only a static one has its libraries' functions there. */
bool symtab_find_own(struct module *module, const char *name, struct range *function)
{
	if (table_open(module_image(module), SHT_DYNSYM).count > 1)
		return find_name(module, SHT_DYNSYM, name, function);
	return find_name(module, SHT_SYMTAB, name, function);
}

bool symtab_find_private(struct module *module, const char *name, struct range *symbol)
{
	return find_name(module, SHT_SYMTAB, name, symbol);
}

const struct symbol *symtab_own_function(struct module *module, uint64_t address)
{
	struct symtab *symtab = symtab_of(module);
	struct image *image = module_image(module);

	/* With a .symtab of its own, loading looks at no other file. */
	if (table_open(image, SHT_SYMTAB).count)
		return symtab_function(module, address);
	if (!symtab->unstripped) {
		symtab->unstripped = g_array_new(FALSE, FALSE, sizeof(struct symbol));
		add_table(module, image, SHT_DYNSYM, symtab->unstripped, NULL);
		go_table_list(module, symtab->unstripped);
		sort_and_drop_aliases(symtab->unstripped);
	}
	return find(symtab->unstripped, address);
}
