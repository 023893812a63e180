/* A name is near if one contains the other, or if few edits turn the one into the other. */
#include "base/nearest.h"

#include <string.h>

#include "base/each.h"

#define MOST_NAMES 3
#define LONGEST_BYTES 256
/* One edit is allowed for so many letters. */
#define LETTERS_PER_EDIT 3

static size_t count_edits(const char *a, const char *b)
{
	size_t length = strnlen(b, LONGEST_BYTES), row[LONGEST_BYTES + 1];

	for (size_t k = 0; k <= length; k++)
		row[k] = k;
	for (size_t i = 0; a[i]; i++) {
		size_t diagonal = row[0]++;

		for (size_t k = 1; k <= length; k++) {
			size_t replaced =
				diagonal + (g_ascii_tolower(a[i]) != g_ascii_tolower(b[k - 1]));

			diagonal = row[k];
			row[k] = MIN(replaced, MIN(row[k], row[k - 1]) + 1);
		}
	}
	return row[length];
}

static size_t distance(const char *typed, const char *name)
{
	size_t shorter = MIN(strlen(typed), strlen(name));

	if (shorter >= LETTERS_PER_EDIT && (strstr(name, typed) || strstr(typed, name)))
		return 1;
	return count_edits(typed, name);
}

static int nearest_first(const void *left, const void *right, void *typed)
{
	const char *a = *(char *const *)left, *b = *(char *const *)right;
	int order = (int)distance(typed, a) - (int)distance(typed, b);

	return order ? order : strcmp(a, b);
}

char *nearest_names(const char *typed, GPtrArray *names)
{
	g_autoptr(GPtrArray) near = g_ptr_array_new();
	GString *text = g_string_new(NULL);

	FOR_EACH_POINTER (char, name, names)
		if (distance(typed, name) <= strlen(typed) / LETTERS_PER_EDIT + 1 &&
		    !g_ptr_array_find_with_equal_func(near, name, g_str_equal, NULL))
			g_ptr_array_add(near, name);
	g_ptr_array_sort_with_data(near, nearest_first, (void *)typed);
	g_ptr_array_set_size(near, (int)MIN(near->len, MOST_NAMES));
	for (guint i = 0; i < near->len; i++)
		g_string_append_printf(text, "%s%s",
				       !i		   ? ""
				       : i + 1 < near->len ? ", "
							   : " or ",
				       (char *)near->pdata[i]);
	return g_string_free(text, !near->len);
}
