/* Escapes each text before it is printed, so that no traced program can write to the terminal. */
#include "cli/message.h"

#include <stdio.h>

#include "output/escape.h"
#include "profile/warning.h"

/* Warnings can name processes, which come and go without end. */
#define WARNINGS_REMEMBERED 1000

static void print(const char *prefix, const char *text)
{
	g_autofree char *safe = escape_text(text);

	fprintf(stderr, "lockprof: %s%s\n", prefix, safe);
}

void message_error(const char *text)
{
	print("", text);
}

void message_warning(const char *text)
{
	print("warning: ", text);
}

static void print_warning(const struct warning *warning)
{
	/* The report itself tells of locks that were not seen, where they matter. */
	if (warning->gap != GAP_UNSEEN)
		message_warning(warning->text);
}

void message_warnings(const GArray *warnings)
{
	for (guint i = 0; i < warnings->len; i++)
		print_warning(warning_at(warnings, i));
}

void message_new_warnings(GHashTable **given, const GArray *warnings)
{
	if (!*given)
		*given = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	if (g_hash_table_size(*given) > WARNINGS_REMEMBERED)
		g_hash_table_remove_all(*given);
	for (guint i = 0; i < warnings->len; i++)
		if (g_hash_table_add(*given, g_strdup(warning_at(warnings, i)->text)))
			print_warning(warning_at(warnings, i));
}
