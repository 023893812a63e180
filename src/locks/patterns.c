#include "locks/patterns.h"

#include <glib.h>

/* The lists are literals, so each is compiled once, and known by its address. */
static GPtrArray *compiled(const char *patterns)
{
	static GHashTable *lists;
	GPtrArray *list;

	if (!lists)
		lists = g_hash_table_new(NULL, NULL);
	list = g_hash_table_lookup(lists, patterns);
	if (!list) {
		g_auto(GStrv) words = g_strsplit(patterns, " ", 0);

		list = g_ptr_array_new();
		for (char **word = words; *word; word++)
			g_ptr_array_add(list, g_pattern_spec_new(*word));
		g_hash_table_insert(lists, (void *)patterns, list);
	}
	return list;
}

bool patterns_match(const char *patterns, const char *name)
{
	/* GLib's matching steps through UTF-8. */
	if (!name || !g_utf8_validate(name, -1, NULL))
		return false;

	const GPtrArray *list = compiled(patterns);
	size_t length = strlen(name);

	for (guint i = 0; i < list->len; i++)
		if (g_pattern_spec_match(list->pdata[i], length, name, NULL))
			return true;
	return false;
}
