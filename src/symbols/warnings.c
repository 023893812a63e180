#include "symbols/warnings.h"

#define MAX_LISTED_NAMES 4

struct warnings {
	GHashTable *said;
	GPtrArray *sentences;
	GPtrArray *names[TROUBLE_COUNT];
};

struct warnings *warnings_create(void)
{
	struct warnings *warnings = g_new(struct warnings, 1);

	warnings->said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	warnings->sentences = g_ptr_array_new_with_free_func(g_free);
	for (int trouble = 0; trouble < TROUBLE_COUNT; trouble++)
		warnings->names[trouble] = g_ptr_array_new_with_free_func(g_free);
	return warnings;
}

void warnings_destroy(struct warnings *warnings)
{
	g_hash_table_unref(warnings->said);
	g_ptr_array_unref(warnings->sentences);
	for (int trouble = 0; trouble < TROUBLE_COUNT; trouble++)
		g_ptr_array_unref(warnings->names[trouble]);
	g_free(warnings);
}

void warnings_add(struct warnings *warnings, const char *format, ...)
{
	va_list arguments;
	char *sentence;

	va_start(arguments, format);
	sentence = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	if (g_hash_table_add(warnings->said, g_strdup(sentence)))
		g_ptr_array_add(warnings->sentences, sentence);
	else
		g_free(sentence);
}

void warnings_add_module(struct warnings *warnings, enum trouble trouble, const char *name)
{
	if (g_hash_table_add(warnings->said, g_strdup_printf("%d %s", trouble, name)))
		g_ptr_array_add(warnings->names[trouble], g_strdup(name));
}

/* Empties the list into one sentence. */
static void add_list(struct warnings *warnings, GPtrArray *list, const char *before,
		     const char *after)
{
	g_autoptr(GString) names = g_string_new(NULL);

	if (!list->len)
		return;
	for (guint i = 0; i < MIN(list->len, MAX_LISTED_NAMES); i++)
		g_string_append_printf(names, "%s%s", i ? ", " : "", (char *)list->pdata[i]);
	if (list->len > MAX_LISTED_NAMES)
		g_string_append_printf(names, " and %u more", list->len - MAX_LISTED_NAMES);
	warnings_add(warnings, "%s %s%s", before, names->str, after);
	g_ptr_array_set_size(list, 0);
}

GPtrArray *warnings_take(struct warnings *warnings, bool has_debuginfod)
{
	GPtrArray *stripped = warnings->names[TROUBLE_STRIPPED], *sentences = warnings->sentences;
	bool only_libc = stripped->len == 1 && !strcmp(stripped->pdata[0], "libc.so.6");
	g_autofree char *remedy = g_strdup_printf(
		": install %s%s", only_libc ? "libc6-dbg" : "debug symbols (PACKAGE-dbgsym)",
		has_debuginfod ? "" : " or use --debuginfod");

	add_list(warnings, stripped, "some functions have no name in", remedy);
	add_list(warnings, warnings->names[TROUBLE_MISSING], "cannot read",
		 " (deleted, overwritten or unreadable): stacks may end there, without names");
	add_list(warnings, warnings->names[TROUBLE_NOT_ELF], "functions have no name in",
		 ": lockprof reads only ELF files, and not other formats such as .NET's");
	warnings->sentences = g_ptr_array_new_with_free_func(g_free);
	return sentences;
}
