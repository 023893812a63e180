#include "symbols/cache.h"

#include <libelf.h>
#include <unistd.h>

#include "symbols/debuginfod.h"

#define MAX_LISTED_NAMES 4

/* DWARF is held in memory, expanded, so that a few small files could ask for all there is. */
static uint64_t dwarf_budget_bytes(void)
{
	const char *text = g_getenv("LOCKPROF_DWARF_MB");
	guint64 megabytes;

	if (text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32, &megabytes, NULL))
		return megabytes << 20;
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4;
}

struct symbols *symbols_create(const struct symbols_options *options)
{
	struct symbols *symbols = g_new0(struct symbols, 1);
	const char *directories = g_getenv("LOCKPROF_DEBUG_DIRS");

	elf_version(EV_CURRENT);
	symbols->modules = g_hash_table_new(g_str_hash, g_str_equal);
	symbols->roots = g_ptr_array_new();
	symbols->debug_directories =
		g_strsplit(directories ? directories : "/usr/lib/debug", ":", -1);
	symbols->dwarf_budget_bytes = dwarf_budget_bytes();
	symbols->said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	symbols->warnings = g_ptr_array_new_with_free_func(g_free);
	symbols->stripped = g_ptr_array_new_with_free_func(g_free);
	symbols->missing = g_ptr_array_new_with_free_func(g_free);
	if (options->debuginfod)
		symbols->debuginfod = debuginfod_create(symbols);
	return symbols;
}

void symbols_destroy(struct symbols *symbols)
{
	if (!symbols)
		return;
	debuginfod_destroy(symbols->debuginfod);
	g_hash_table_unref(symbols->modules);
	g_ptr_array_unref(symbols->roots);
	g_strfreev(symbols->debug_directories);
	g_hash_table_unref(symbols->said);
	g_ptr_array_unref(symbols->warnings);
	g_ptr_array_unref(symbols->stripped);
	g_ptr_array_unref(symbols->missing);
	g_free(symbols);
}

void symbols_warn(struct symbols *symbols, const char *format, ...)
{
	va_list arguments;
	char *sentence;

	va_start(arguments, format);
	sentence = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	if (g_hash_table_add(symbols->said, g_strdup(sentence)))
		g_ptr_array_add(symbols->warnings, sentence);
	else
		g_free(sentence);
}

void symbols_note(struct symbols *symbols, GPtrArray *list, const char *name)
{
	if (g_hash_table_add(symbols->said, g_strdup_printf("%p %s", (void *)list, name)))
		g_ptr_array_add(list, g_strdup(name));
}

/* Empties the list into one warning, as a whole system has hundreds of stripped files. */
static void warn_of_list(struct symbols *symbols, GPtrArray *list, const char *before,
			 const char *after)
{
	g_autoptr(GString) names = g_string_new(NULL);

	if (!list->len)
		return;
	for (guint i = 0; i < MIN(list->len, MAX_LISTED_NAMES); i++)
		g_string_append_printf(names, "%s%s", i ? ", " : "", (char *)list->pdata[i]);
	if (list->len > MAX_LISTED_NAMES)
		g_string_append_printf(names, " and %u more", list->len - MAX_LISTED_NAMES);
	symbols_warn(symbols, "%s %s%s", before, names->str, after);
	g_ptr_array_set_size(list, 0);
}

GPtrArray *symbols_take_warnings(struct symbols *symbols)
{
	bool only_libc =
		symbols->stripped->len == 1 && !strcmp(symbols->stripped->pdata[0], "libc.so.6");
	g_autofree char *remedy = g_strdup_printf(
		": install %s%s", only_libc ? "libc6-dbg" : "debug symbols (PACKAGE-dbgsym)",
		symbols->debuginfod ? "" : " or use --debuginfod");
	GPtrArray *warnings;

	warn_of_list(symbols, symbols->stripped, "some functions have no name in", remedy);
	warn_of_list(symbols, symbols->missing, "cannot read",
		     " (deleted, overwritten or unreadable): stacks may end there, without names");
	warnings = symbols->warnings;
	symbols->warnings = g_ptr_array_new_with_free_func(g_free);
	return warnings;
}
