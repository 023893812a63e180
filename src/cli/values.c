/* Each function accepts only the whole text, so that a typing error is never half understood. */
#include "cli/values.h"

#include <pwd.h>
#include <string.h>

#include "base/error.h"
#include "base/ids.h"

#define DIGITS "0123456789"
/* pidof separates with spaces, and pgrep with newlines. */
#define ID_SEPARATORS ", \t\r\n"
#define DAY_NS 86400e9
/* Far from overflow when added to a clock's reading. */
#define LONGEST_DAYS 3650
/* The most that a kernel can be built for. */
#define MOST_CPUS 8192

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
		{ "", 1e9 },
		{ "ns", 1 },
		{ "us", 1e3 },
		{ "ms", 1e6 },
		{ "s", 1e9 },
		{ "m", 60e9 },
		{ "h", 3600e9 },
		{ "d", DAY_NS },
		/* The micro sign, and the Greek letter that looks the same. */
		{ "\u00b5s", 1e3 },
		{ "\u03bcs", 1e3 },
		{ "sec", 1e9 },
		{ "min", 60e9 },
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

bool value_time_with_unit(const char *text, uint64_t *ns, GError **error)
{
	size_t length = strspn(text, DIGITS ".");

	if (!length || !text[length] || !value_duration(text, ns, NULL))
		return fail_usage(error,
				  "give a number above 0 with a unit, as in 50us, 2ms or 1s");
	return true;
}

bool value_moment(const char *text, uint64_t *ns, struct clock_time *time, GError **error)
{
	*ns = 0;
	time->is_set = false;
	if (!strchr(text, ':'))
		return value_duration(text, ns, error);
	return clock_time_parse(text, time) ||
	       fail_usage(error, "give a local time, as in 07:53:06 or '2027-01-02 07:53'");
}

bool value_percent(const char *text, double *share, GError **error)
{
	*share = g_ascii_strtod(text, NULL) / 100;
	return (g_regex_match_simple("^ *[0-9]*\\.?[0-9]+ *%? *$", text, 0, 0) && *share > 0 &&
		*share <= 1) ||
	       fail_usage(error, "give a percentage above 0 and up to 100, as in 1%% or 0.5%%");
}

bool value_size(const char *text, uint64_t *bytes, GError **error)
{
	static const char units[] = "KMGT";
	size_t length = strspn(text, DIGITS);
	g_autofree char *digits = g_strndup(text, length);
	const char *unit = text[length] ? strchr(units, g_ascii_toupper(text[length])) : NULL;
	uint32_t number;

	if (!unit || text[length + 1] || !value_number(digits, 1, (1 << 22), &number, NULL))
		return fail_usage(error, "give a whole number with K, M, G or T, as in 500M");
	*bytes = (uint64_t)number << (10 * (unit - units + 1));
	return true;
}

bool value_processes(const char *text, GArray *ids, GPtrArray *names, uint32_t limit,
		     GError **error)
{
	g_auto(GStrv) items = NULL;

	/*
	 * What has no letter, or one after several digits, is a mistyped number rather than a name.
	 */
	if (g_regex_match_simple("^([-+.0-9,\\s]*|[0-9]{2,}[a-zA-Z][0-9]*)$", text, G_REGEX_RAW, 0))
		return value_ids(text, ids, limit, error);
	items = g_strsplit(text, ",", -1);
	for (char **item = items; *item; item++) {
		if ((*item)[strspn(g_strstrip(*item), DIGITS ID_SEPARATORS)])
			g_ptr_array_add(names, g_strdup(*item));
		else if (**item && !value_ids(*item, ids, limit, error))
			return false;
	}
	return true;
}

bool value_ids(const char *text, GArray *ids, uint32_t limit, GError **error)
{
	static const char remedy[] = "give ids above 0, with commas between them, as in 4121,4188";
	g_auto(GStrv) items = g_strsplit_set(text, ID_SEPARATORS, -1);

	if (!text[strspn(text, ID_SEPARATORS)])
		return fail_usage(error, remedy);
	for (char **item = items; *item; item++) {
		uint32_t id;

		if (!**item)
			continue;
		if (!value_number(*item, 1, INT32_MAX, &id, NULL))
			return fail_usage(error, remedy);
		if (ids_contain(ids, id))
			continue;
		if (ids->len == limit)
			return fail_usage(error, "give at most %u ids, or trace all with -a",
					  limit);
		g_array_append_val(ids, id);
	}
	return true;
}

static bool add_cpu_range(const char *text, GArray *cpus)
{
	g_auto(GStrv) ends = g_strsplit(text, "-", 2);
	uint32_t first, last;

	if (!ends[0] || !value_number(ends[0], 0, MOST_CPUS - 1, &first, NULL) ||
	    !value_number(ends[1] ? ends[1] : ends[0], first, MOST_CPUS - 1, &last, NULL))
		return false;
	for (uint32_t cpu = first; cpu <= last; cpu++)
		if (!ids_contain(cpus, cpu))
			g_array_append_val(cpus, cpu);
	return true;
}

bool value_cpus(const char *text, GArray *cpus, GError **error)
{
	g_auto(GStrv) items = g_strsplit(text, ",", -1);
	bool valid = *items;

	for (char **item = items; valid && *item; item++)
		valid = add_cpu_range(*item, cpus);
	return valid ||
	       fail_usage(error, "give CPU numbers under %d or ranges, as in 0,2-5", MOST_CPUS);
}

bool value_user(const char *text, uint32_t *uid, GError **error)
{
	if (value_number(text, 0, UINT32_MAX - 1, uid, NULL))
		return true;

	const struct passwd *user = getpwnam(text);

	if (!user)
		return fail_usage(error,
				  "no such user here; give a name that id knows, or a number");
	*uid = user->pw_uid;
	return true;
}

bool value_choice(const char *text, const char *choices, int *index, GError **error)
{
	g_auto(GStrv) names = g_strsplit(choices, "|", -1);

	for (*index = 0; names[*index]; ++*index)
		if (!g_ascii_strcasecmp(names[*index], text))
			return true;

	g_autofree char *list = g_strjoinv(", ", names);

	return fail_usage(error, "choose one of %s", list);
}
