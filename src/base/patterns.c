/* Compiles each list into GLib's patterns at its first use, and caches its answers by name. */
#include "base/patterns.h"

#include <glib.h>

/* Many stacks are made of few names, so a list remembers some of its answers. */
#define MOST_ANSWERS 512
#define LONGEST_REMEMBERED_BYTES 128

struct list {
	GPtrArray *patterns;
	GHashTable *answers; /* by name */
};

/* The lists are literals, so each is compiled once, and known by its address. */
static struct list *compiled(const char *patterns)
{
	static GHashTable *lists;
	struct list *list;

	if (!lists)
		lists = g_hash_table_new(NULL, NULL);
	list = g_hash_table_lookup(lists, patterns);
	if (!list) {
		g_auto(GStrv) words = g_strsplit(patterns, " ", 0);

		list = g_new(struct list, 1);
		list->patterns = g_ptr_array_new();
		list->answers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
		for (char **word = words; *word; word++)
			g_ptr_array_add(list->patterns, g_pattern_spec_new(*word));
		g_hash_table_insert(lists, (void *)patterns, list);
	}
	return list;
}

static bool any_matches(const GPtrArray *patterns, const char *name, size_t length)
{
	/* GLib's matching steps through UTF-8. */
	if (!g_utf8_validate(name, -1, NULL))
		return false;
	for (guint i = 0; i < patterns->len; i++)
		if (g_pattern_spec_match(patterns->pdata[i], length, name, NULL))
			return true;
	return false;
}

bool patterns_match(const char *patterns, const char *name)
{
	struct list *list = compiled(patterns);
	size_t length = name ? strlen(name) : 0;
	void *answer;

	if (!name || length > LONGEST_REMEMBERED_BYTES)
		return name && any_matches(list->patterns, name, length);
	if (g_hash_table_lookup_extended(list->answers, name, NULL, &answer))
		return answer;
	if (g_hash_table_size(list->answers) == MOST_ANSWERS)
		g_hash_table_remove_all(list->answers);
	answer = any_matches(list->patterns, name, length) ? list : NULL;
	g_hash_table_insert(list->answers, g_strdup(name), answer);
	return answer;
}
