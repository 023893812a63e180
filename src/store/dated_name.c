/* A name holds the time in UTC. If it is taken, the time moves on by a millisecond. */
#include "store/dated_name.h"

#include <glib.h>

#define EXTENSION "lockprof"

char *dated_name_path(const char *folder, const char *prefix, uint64_t epoch_ns)
{
	for (gint64 ms = (gint64)(epoch_ns / 1000000);; ms++) {
		g_autoptr(GDateTime) moment = g_date_time_new_from_unix_utc(ms / 1000);
		g_autofree char *time = g_date_time_format(moment, "%Y%m%dT%H%M%S");
		g_autofree char *name =
			g_strdup_printf("%s-%s.%03dZ." EXTENSION, prefix, time, (int)(ms % 1000));
		g_autofree char *path = g_build_filename(folder, name, NULL);

		if (!g_file_test(path, G_FILE_TEST_EXISTS) &&
		    !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
			return g_steal_pointer(&path);
	}
}

bool dated_name_matches(const char *name, const char *prefix)
{
	g_autofree char *pattern =
		g_strconcat("^", prefix, "-\\d{8}T\\d{6}\\.\\d{3}Z\\." EXTENSION "\\z", NULL);

	return g_regex_match_simple(pattern, name, G_REGEX_RAW, 0);
}
