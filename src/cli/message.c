#include "cli/message.h"

#include <stdio.h>

#include "output/escape.h"
#include "profile/profile.h"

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
	/* The report itself gives these, where they matter. */
	if (g_str_has_prefix(text, WARNING_UNSEEN))
		return;
	print("warning: ", text);
}

void message_new_warnings(GHashTable **given, const GPtrArray *warnings)
{
	if (!*given)
		*given = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	if (g_hash_table_size(*given) > WARNINGS_REMEMBERED)
		g_hash_table_remove_all(*given);
	for (guint i = 0; i < warnings->len; i++)
		if (g_hash_table_add(*given, g_strdup(warnings->pdata[i])))
			message_warning(warnings->pdata[i]);
}
