/*
 * Checks the options against the recordings that are named, and merges their slices within a
 * bounded size.
 */
#include "cli/recorded.h"

#include <sys/stat.h>

#include "profile/copy.h"
#include "base/error.h"
#include "profile/trim.h"

/* Trimming looks at every row, which is too slow to do for each of a day's slices. */
#define SLICES_PER_TRIM 64

static bool is_same_file(const char *left, const char *right)
{
	struct stat a, b;

	return !stat(left, &a) && !stat(right, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool check_output(const struct settings *settings, GError **error)
{
	for (guint i = 0; settings->output_path && i < settings->operands->len; i++)
		if (is_same_file(settings->output_path, settings->operands->pdata[i]))
			return fail_usage(error,
					  "-o '%s' would replace its input; give another name",
					  settings->output_path);
	return true;
}

struct destination *recorded_open_destination(const struct settings *settings, GError **error)
{
	return check_output(settings, error) ? destination_open(settings->output_path, error)
					     : NULL;
}

static bool check_window(struct window window, GError **error)
{
	return !window.to_ns || window.from_ns < window.to_ns ||
	       fail_usage(error, "--to must be later than --from; both count from the start");
}

struct replay *recorded_open(const struct settings *settings, guint first, guint count,
			     GError **error)
{
	struct window window = { settings->from_ns, settings->to_ns, settings->from_time,
				 settings->to_time };
	const char *const *paths = (const char *const *)settings->operands->pdata + first;

	if (!check_window(window, error))
		return NULL;

	g_autoptr(replay_t) replay = replay_open(paths, count, window, error);

	if (!replay || !settings_check_mode(settings, replay_mode(replay), error))
		return NULL;
	return g_steal_pointer(&replay);
}

bool recorded_check_probes(const struct settings *settings, const struct profile *profile,
			   GError **error)
{
	const char *missing = settings->trace.holds && !profile->has_holds	  ? "--holds"
			      : settings->trace.lock_order && !profile->has_order ? "--lock-order"
										  : NULL;

	return !missing ||
	       fail_usage(error, "the recording was made without %s; record again with it",
			  missing);
}

struct profile *recorded_merge(struct replay *replay, struct trend *trend, GError **error)
{
	g_autoptr(profile_t) whole = profile_create(replay_mode(replay));

	for (uint64_t count = 1;; count++) {
		g_autoptr(profile_t) slice = replay_next(replay, error);

		if (!slice)
			return *error ? NULL : g_steal_pointer(&whole);
		trend_add(trend, slice);
		profile_merge(whole, slice);
		if (count % SLICES_PER_TRIM == 0)
			whole = profile_trim(whole, TRACE_DEFAULT_MAX_ENTRIES);
	}
}
