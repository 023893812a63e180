/*
 * Reads /proc/kallsyms into one array in order of address. The file gives no sizes, so a symbol
 * ends where the next begins. Among aliases, the name that people know best is chosen.
 */
#include "symbols/kernel.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

#include "bpf/abi/arch.h"
#include "symbols/sorted.h"

#define READ_BUFFER_BYTES (64 * 1024)
/* Below this, a value is an offset into per-CPU data or a constant, not an address. */
#define KERNEL_HALF (UINT64_C(1) << 63)

struct entry {
	uint64_t start;
	uint32_t name;	 /* offset in `names` */
	uint16_t module; /* index in `modules` */
	char type;	 /* as nm prints it */
};

struct kernel_symbols {
	GArray *entries; /* by address; aliases in the file's order */
	GString *names;
	GPtrArray *modules;
};

/* Padding before functions, and the export tables: nothing runs there, and no lock lives there. */
static const char *const SKIPPED_PREFIXES[] = {
	"__pfx_", "__cfi_", "__ksymtab_", "__kstrtab_", "__kstrtabns_", "__crc_",
};

/*
 * The linker's labels at the edges of sections. What follows one is not part of it: on a kernel
 * that lists no variables, all static data comes after _etext.
 */
static const char *const MARKERS[] = {
	"_text",      "_stext",	     "_etext",	       "_sinittext",   "_einittext",   "_sdata",
	"_edata",     "_end",	     "__bss_start",    "__bss_stop",   "__init_begin", "__init_end",
	"__brk_base", "__brk_limit", "__start_rodata", "__end_rodata",
};
static const char *const MARKER_SUFFIXES[] = { "_text_start", "_text_end" };
/* Some functions begin like this too (__start_tty). */
static const char *const DATA_MARKER_PREFIXES[] = { "__start_", "__stop_", "__end_" };

static bool has_any_prefix(const char *name, const char *const *prefixes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (g_str_has_prefix(name, prefixes[i]))
			return true;
	return false;
}

static bool is_code(char type)
{
	return type == 't' || type == 'T' || type == 'w' || type == 'W';
}

static bool is_marker(const char *name, char type)
{
	if (*name != '_')
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(MARKERS); i++)
		if (!strcmp(name, MARKERS[i]))
			return true;
	for (size_t i = 0; i < G_N_ELEMENTS(MARKER_SUFFIXES); i++)
		if (g_str_has_suffix(name, MARKER_SUFFIXES[i]))
			return true;
	return !is_code(type) &&
	       has_any_prefix(name, DATA_MARKER_PREFIXES, G_N_ELEMENTS(DATA_MARKER_PREFIXES));
}

static uint16_t module_index(struct kernel_symbols *symbols, char *rest_of_line)
{
	char *name = strchr(rest_of_line, '[');
	GPtrArray *modules = symbols->modules;

	if (!name)
		return 0;
	name++;
	name[strcspn(name, "]\n")] = '\0';
	/* A module's symbols come together. */
	if (strcmp(name, modules->pdata[modules->len - 1]) && modules->len <= UINT16_MAX)
		g_ptr_array_add(modules, g_strdup(name));
	return modules->len - 1;
}

/* "ADDRESS TYPE NAME", then "\t[MODULE]" or nothing. False if the addresses are hidden. */
static bool add_line(struct kernel_symbols *symbols, char *line)
{
	struct entry entry = { .name = symbols->names->len };
	char *at, *name;
	size_t length;

	entry.start = strtoull(line, &at, 16);
	if (at == line || at[0] != ' ' || !at[1] || at[2] != ' ')
		return true;
	entry.type = at[1];
	name = at + 3;
	if (!entry.start)
		return !is_code(entry.type);
	length = strcspn(name, " \t\n");
	if (!length || (name[0] == '_' && name[1] == '_' &&
			has_any_prefix(name, SKIPPED_PREFIXES, G_N_ELEMENTS(SKIPPED_PREFIXES))))
		return true;
	entry.module = module_index(symbols, name + length);
	g_string_append_len(symbols->names, name, 1 + strcspn(name + 1, ". \t\n"));
	g_string_append_c(symbols->names, '\0');
	g_array_append_val(symbols->entries, entry);
	return true;
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return ascending(a->start, b->start) ?: ascending(a->name, b->name);
}

/* The image's own symbols, which are nearly all, come first and in order. */
static void sort_tail(GArray *array)
{
	struct entry *entries = (struct entry *)array->data;
	uint64_t lowest = UINT64_MAX;
	guint sorted = 1;

	while (sorted < array->len && entries[sorted - 1].start <= entries[sorted].start)
		sorted++;
	if (sorted >= array->len)
		return;
	for (guint i = sorted; i < array->len; i++)
		lowest = MIN(lowest, entries[i].start);
	while (sorted && entries[sorted - 1].start > lowest)
		sorted--;
	qsort(entries + sorted, array->len - sorted, sizeof(*entries), compare_entries);
}

struct kernel_symbols *kernel_symbols_load(const char *path)
{
	struct kernel_symbols *symbols = g_new(struct kernel_symbols, 1);
	g_autofree char *buffer = g_malloc(READ_BUFFER_BYTES);
	FILE *file = fopen(path, "re");
	char *line = NULL;
	size_t capacity = 0;

	symbols->entries = g_array_new(false, false, sizeof(struct entry));
	symbols->names = g_string_new(NULL);
	symbols->modules = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(symbols->modules, g_strdup("kernel"));
	if (!file)
		return symbols;
	/* /proc suggests 1 KB, which would cost thousands more reads. */
	setvbuf(file, buffer, _IOFBF, READ_BUFFER_BYTES);
	while (getline(&line, &capacity, file) > 0 && add_line(symbols, line))
		continue;
	free(line);
	fclose(file);
	sort_tail(symbols->entries);
	return symbols;
}

void kernel_symbols_destroy(struct kernel_symbols *symbols)
{
	if (!symbols)
		return;
	g_array_unref(symbols->entries);
	g_string_free(symbols->names, true);
	g_ptr_array_unref(symbols->modules);
	g_free(symbols);
}

uint32_t kernel_symbols_count(const struct kernel_symbols *symbols)
{
	return symbols->entries->len;
}

static const struct entry *entry_at(const struct kernel_symbols *symbols, uint32_t index)
{
	return &g_array_index(symbols->entries, struct entry, index);
}

/* kallsyms has no sizes. A module's last symbol is taken to end with the page after its own. */
static uint64_t end_of(const struct kernel_symbols *symbols, uint32_t index)
{
	const struct entry *entry = entry_at(symbols, index);
	uint64_t guess = (entry->start | (SMALLEST_PAGE_BYTES - 1)) + 1 + SMALLEST_PAGE_BYTES;

	if (guess < entry->start)
		guess = UINT64_MAX;
	while (++index < symbols->entries->len) {
		const struct entry *next = entry_at(symbols, index);
		bool adjoins = next->module == entry->module &&
			       (next->start < KERNEL_HALF) == (entry->start < KERNEL_HALF);

		if (next->start > entry->start)
			return adjoins ? next->start : MIN(next->start, guess);
	}
	return guess;
}

struct kernel_symbol kernel_symbols_at(const struct kernel_symbols *symbols, uint32_t index)
{
	const struct entry *entry = entry_at(symbols, index);

	return (struct kernel_symbol){
		.name = symbols->names->str + entry->name,
		.module = symbols->modules->pdata[entry->module],
		.start = entry->start,
		.end = end_of(symbols, index),
		.is_code = is_code(entry->type),
	};
}

/* Among aliases: strong before weak, global before local, fewer underscores, a shorter name. */
static int64_t alias_score(const struct kernel_symbols *symbols, const struct entry *entry)
{
	const char *name = symbols->names->str + entry->name;
	bool weak = strchr("wWvV", entry->type);
	int64_t binding = weak ? 1 : g_ascii_isupper(entry->type) ? 3 : 2;

	if (is_marker(name, entry->type))
		return 0;
	return (binding << 48) - ((int64_t)strspn(name, "_") << 24) - (int64_t)strlen(name);
}

bool kernel_symbols_find(const struct kernel_symbols *symbols, uint64_t address,
			 struct kernel_symbol *symbol)
{
	uint32_t index = sorted_count_up_to(symbols->entries, address), best = 0;
	uint64_t start = index ? entry_at(symbols, index - 1)->start : 0;
	int64_t best_score = 0;

	if (start < KERNEL_HALF)
		return false;
	while (index-- && entry_at(symbols, index)->start == start) {
		int64_t this_score = alias_score(symbols, entry_at(symbols, index));

		if (this_score >= best_score) {
			best_score = this_score;
			best = index;
		}
	}
	if (!best_score || address >= end_of(symbols, best))
		return false;
	*symbol = kernel_symbols_at(symbols, best);
	return true;
}
