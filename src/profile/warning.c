/* Words a warning, and keeps a profile's list of them in order and free of repeats. */
#include "profile/index.h"
#include "profile/profile.h"

const char *const gap_titles[GAP_COUNT] = { "", "Not seen: ", "Not probed: ",
					    "some functions have no name in " };

char *warning_format(enum gap gap, const char *format, va_list arguments)
{
	GString *text = g_string_new(gap_titles[gap]);

	g_string_append_vprintf(text, format, arguments);
	return g_string_free(text, false);
}

void profile_add_warning(struct profile *profile, const struct warning *warning)
{
	struct warning copy = { warning->gap, profile_string(profile, warning->text) };

	if (g_hash_table_add(profile->index->warnings, (void *)copy.text))
		g_array_append_val(profile->warnings, copy);
}

void profile_warn_of_gap(struct profile *profile, enum gap gap, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = warning_format(gap, format, arguments);
	va_end(arguments);
	profile_add_warning(profile, &(struct warning){ gap, text });
}

const char *profile_find_gap(const struct profile *profile, enum gap gap)
{
	for (guint i = 0; i < profile->warnings->len; i++)
		if (warning_at(profile->warnings, i)->gap == gap)
			return warning_at(profile->warnings, i)->text;
	return NULL;
}
