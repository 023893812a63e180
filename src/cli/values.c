#include "cli/values.h"

#include <string.h>

#include "profile/error.h"

#define DIGITS "0123456789"
#define DAY_NS 86400e9
/* Far from overflow when added to a clock's reading. */
#define LONGEST_DAYS 3650

bool value_number(const char *text, uint32_t least, uint32_t most, uint32_t *number, GError **error)
{
	guint64 value;

	if (!g_ascii_string_to_unsigned(text, 10, least, most, &value, NULL))
		return fail_usage(error, "give a whole number from %u to %u", least, most);
	*number = value;
	return true;
}

bool value_duration(const char *text, uint64_t *ns, GError **error)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = {
		{ "", 1e9 },  { "ns", 1 },   { "us", 1e3 },   { "ms", 1e6 },
		{ "s", 1e9 }, { "m", 60e9 }, { "h", 3600e9 }, { "d", DAY_NS },
	};
	/* strtod would also take signs, exponents, hexadecimal and "inf". */
	size_t length = strspn(text, DIGITS);

	if (text[length] == '.')
		length += 1 + strspn(text + length + 1, DIGITS);

	g_autofree char *number = g_strndup(text, length);

	for (size_t i = 0; strpbrk(number, DIGITS) && i < G_N_ELEMENTS(units); i++) {
		if (strcmp(text + length, units[i].name))
			continue;

		double value_ns = g_ascii_strtod(number, NULL) * units[i].ns + 0.5;

		if (value_ns < 1 || value_ns > LONGEST_DAYS * DAY_NS)
			return fail_usage(error,
					  "give more than 0 and at most %dd, or leave it out",
					  LONGEST_DAYS);
		*ns = value_ns;
		return true;
	}
	return fail_usage(error, "give seconds (10, 0.5) or a number with a unit (500ms, 2m, 1h)");
}

static bool has_id(const GArray *ids, uint32_t id)
{
	for (guint i = 0; i < ids->len; i++)
		if (g_array_index(ids, uint32_t, i) == id)
			return true;
	return false;
}

bool value_ids(const char *text, GArray *ids, uint32_t limit, GError **error)
{
	static const char remedy[] = "give ids above 0, with commas between them, as in 4121,4188";
	/* pidof separates with spaces, and pgrep with newlines. */
	g_auto(GStrv) items = g_strsplit_set(text, ", \n", -1);

	if (!*items)
		return fail_usage(error, remedy);
	for (char **item = items; *item; item++) {
		uint32_t id;

		if (!value_number(*item, 1, INT32_MAX, &id, NULL))
			return fail_usage(error, remedy);
		if (has_id(ids, id))
			continue;
		if (ids->len == limit)
			return fail_usage(error, "give at most %u ids, or trace all with -a",
					  limit);
		g_array_append_val(ids, id);
	}
	return true;
}

bool value_choice(const char *text, const char *choices, int *index, GError **error)
{
	g_auto(GStrv) names = g_strsplit(choices, "|", -1);

	for (*index = 0; names[*index]; ++*index)
		if (!strcmp(names[*index], text))
			return true;

	g_autofree char *list = g_strjoinv(", ", names);

	return fail_usage(error, "choose one of %s", list);
}
