/* GLib knows the calendar and the zone, and refuses a date or an hour that does not exist. */
#include "base/clock_time.h"

#include <glib.h>

#include "base/arithmetic.h"

/* Nanoseconds since 1970 fit in 63 bits until 2262. */
#define FIRST_YEAR 1970
#define LAST_YEAR 2261

static double read_group(const GMatchInfo *match, int group)
{
	g_autofree char *text = g_match_info_fetch(match, group);

	return text ? g_ascii_strtod(text, NULL) : 0;
}

bool clock_time_parse(const char *text, struct clock_time *time)
{
	g_autoptr(GRegex) form =
		g_regex_new("^(?:([12]\\d{3})-(\\d\\d)-(\\d\\d)[ T])?"
			    "([01]?\\d|2[0-3]):([0-5]\\d)(?::([0-5]\\d(?:\\.\\d{1,6})?))?\\z",
			    G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	if (!g_regex_match(form, text, 0, &match))
		return false;
	*time = (struct clock_time){ .is_set = true,
				     .year = (int)read_group(match, 1),
				     .month = (int)read_group(match, 2),
				     .day = (int)read_group(match, 3),
				     .hour = (int)read_group(match, 4),
				     .minute = (int)read_group(match, 5),
				     .seconds = read_group(match, 6) };
	return !time->year || clock_time_resolve(*time, 0, 0);
}

uint64_t clock_time_resolve(struct clock_time time, uint64_t base_ns, int days)
{
	g_autoptr(GDateTime) base = g_date_time_new_from_unix_local((gint64)(base_ns / NS_PER_S));
	g_autoptr(GDateTime) day = base ? g_date_time_add_days(base, days) : NULL;

	if (!time.year && day)
		g_date_time_get_ymd(day, &time.year, &time.month, &time.day);
	if (time.year < FIRST_YEAR || time.year > LAST_YEAR)
		return 0;

	g_autoptr(GDateTime) minute =
		g_date_time_new_local(time.year, time.month, time.day, time.hour, time.minute, 0);

	if (!minute || g_date_time_to_unix(minute) <= 0)
		return 0;
	return (uint64_t)g_date_time_to_unix(minute) * NS_PER_S +
	       (uint64_t)(time.seconds * NS_PER_S + 0.5);
}
