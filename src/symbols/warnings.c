/* Collects warnings until they are taken, and remembers each text so that it is given only once. */
#include "symbols/warnings.h"

#define MAX_LISTED_NAMES 4

struct warnings {
	GHashTable *said;
	GArray *sentences;
	GPtrArray *names[TROUBLE_COUNT];
};

static void clear_sentence(void *warning)
{
	g_free((char *)((struct warning *)warning)->text);
}

static GArray *create_sentences(void)
{
	GArray *sentences = g_array_new(false, false, sizeof(struct warning));

	g_array_set_clear_func(sentences, clear_sentence);
	return sentences;
}

struct warnings *warnings_create(void)
{
	struct warnings *warnings = g_new(struct warnings, 1);

	warnings->said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	warnings->sentences = create_sentences();
	for (int trouble = 0; trouble < TROUBLE_COUNT; trouble++)
		warnings->names[trouble] = g_ptr_array_new_with_free_func(g_free);
	return warnings;
}

void warnings_destroy(struct warnings *warnings)
{
	g_hash_table_unref(warnings->said);
	g_array_unref(warnings->sentences);
	for (int trouble = 0; trouble < TROUBLE_COUNT; trouble++)
		g_ptr_array_unref(warnings->names[trouble]);
	g_free(warnings);
}

void warnings_add_formatted(struct warnings *warnings, enum gap gap, const char *format,
			    va_list arguments)
{
	char *text = warning_format(gap, format, arguments);

	if (g_hash_table_add(warnings->said, g_strdup(text)))
		g_array_append_vals(warnings->sentences, &(struct warning){ gap, text }, 1);
	else
		g_free(text);
}

void warnings_add(struct warnings *warnings, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	warnings_add_formatted(warnings, GAP_NONE, format, arguments);
	va_end(arguments);
}

void warnings_add_module(struct warnings *warnings, enum trouble trouble, const char *name)
{
	if (g_hash_table_add(warnings->said, g_strdup_printf("%d %s", trouble, name)))
		g_ptr_array_add(warnings->names[trouble], g_strdup(name));
}

G_GNUC_PRINTF(3, 4)
static void add_of_gap(struct warnings *warnings, enum gap gap, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	warnings_add_formatted(warnings, gap, format, arguments);
	va_end(arguments);
}

/* Empties the list into one sentence. */
static void add_list(struct warnings *warnings, GPtrArray *list, enum gap gap, const char *before,
		     const char *after)
{
	g_autoptr(GString) names = g_string_new(NULL);

	if (!list->len)
		return;
	for (guint i = 0; i < MIN(list->len, MAX_LISTED_NAMES); i++)
		g_string_append_printf(names, "%s%s", i ? ", " : "", (char *)list->pdata[i]);
	if (list->len > MAX_LISTED_NAMES)
		g_string_append_printf(names, " and %u more", list->len - MAX_LISTED_NAMES);
	add_of_gap(warnings, gap, "%s%s%s", before, names->str, after);
	g_ptr_array_set_size(list, 0);
}

GArray *warnings_take(struct warnings *warnings, bool has_debuginfod)
{
	GPtrArray *stripped = warnings->names[TROUBLE_STRIPPED];
	GArray *sentences = warnings->sentences;
	bool only_libc = stripped->len == 1 && !strcmp(stripped->pdata[0], "libc.so.6");
	g_autofree char *remedy = g_strdup_printf(
		": install %s%s", only_libc ? "libc6-dbg" : "debug symbols (PACKAGE-dbgsym)",
		has_debuginfod ? "" : " or use --debuginfod");

	add_list(warnings, stripped, GAP_UNNAMED, "", remedy);
	add_list(warnings, warnings->names[TROUBLE_MISSING], GAP_NONE, "cannot read ",
		 " (deleted, overwritten or unreadable): stacks may end there, without names");
	add_list(warnings, warnings->names[TROUBLE_NOT_ELF], GAP_NONE, "functions have no name in ",
		 ": lockprof reads only ELF files, and not other formats such as .NET's");
	warnings->sentences = create_sentences();
	return sentences;
}
