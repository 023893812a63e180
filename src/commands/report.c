/* lockprof report replays recordings, and reports on them whole or interval by interval. */
#include "cli/lock_types.h"
#include "commands/commands.h"
#include "cli/gate.h"
#include "cli/options.h"
#include "cli/present.h"
#include "cli/recorded.h"
#include "profile/copy.h"

static int report_whole(struct replay *replay, const struct settings *settings,
			struct destination *destination, GError **error)
{
	g_autoptr(trend_t) trend = present_begin_trend(settings);
	g_autoptr(profile_t) whole = recorded_merge(replay, trend, error);

	if (!whole || !recorded_check_probes(settings, whole, error) ||
	    !present_profile(whole, trend, settings, destination, error))
		return (*error)->code;
	return gate_status(whole, settings);
}

/* The title tells where the interval begins, so that the user can give that to --from. */
static void put_offset_in_title(struct profile *profile, uint64_t offset_ns)
{
	g_autofree char *title =
		g_strdup_printf("at %.2f s%s%s", offset_ns / 1e9, profile->target ? " of " : "",
				profile->target ? profile->target : "");

	profile->target = profile_string(profile, title);
}

/* A slice joins the interval that holds its middle. */
static bool add_intervals(struct replay *replay, uint64_t interval_ns, struct series *series,
			  GError **error)
{
	g_autoptr(profile_t) sum = NULL;
	uint64_t interval = 0;

	for (;;) {
		g_autoptr(profile_t) slice = replay_next(replay, error);

		if (!slice)
			break;

		uint64_t offset_ns = replay_offset_ns(replay);
		uint64_t its_interval = (offset_ns + profile_span_ns(slice) / 2) / interval_ns;

		if (sum && sum->epoch_ns == slice->epoch_ns && its_interval == interval) {
			profile_merge(sum, slice);
			continue;
		}
		if (sum && !series_add(series, sum))
			return true;
		profile_destroy(sum);
		sum = g_steal_pointer(&slice);
		interval = its_interval;
		put_offset_in_title(sum, offset_ns);
	}
	if (!*error && sum)
		series_add(series, sum);
	return !*error;
}

/* It reads twice: an error must come before any output, and the gates are of the whole. */
static int report_intervals(struct replay *replay, const struct settings *settings,
			    struct destination *destination, GError **error)
{
	g_autoptr(profile_t) whole = recorded_merge(replay, NULL, error);
	const struct profile *checked = whole;

	if (!whole || !recorded_check_probes(settings, whole, error) ||
	    !filter_check_types(&settings->view.filter, &checked, 1, error))
		return (*error)->code;

	g_autoptr(series_t) series = series_begin(settings, destination, error);

	replay_rewind(replay);
	if (!series || !add_intervals(replay, settings->trace.interval_ns, series, error) ||
	    !destination_commit(destination, error))
		return (*error)->code;
	return gate_status(whole, settings);
}

static int run(const struct settings *settings, GError **error)
{
	g_autoptr(destination_t) destination = recorded_open_destination(settings, error);
	g_autoptr(replay_t) replay =
		destination ? recorded_open(settings, 0, settings->operands->len, error) : NULL;

	if (!replay)
		return (*error)->code;
	if (settings->trace.interval_ns && settings->format->has_series)
		return report_intervals(replay, settings, destination, error);
	return report_whole(replay, settings, destination, error);
}

static const struct example examples[] = {
	{ "lockprof report run.lockprof", "the whole recording" },
	{ "lockprof report run.lockprof -i 1 -n 1", "the worst lock of each second" },
	{ "lockprof report a.lockprof --from 4 --to 5", "one spike" },
	{ "lockprof report web*.lockprof --by caller", "many hosts as one" },
	{ NULL, NULL },
};

const struct command command_report = {
	.name = "report",
	.usage = "lockprof report FILE... [OPTIONS]",
	.summary = "Report on recordings, without root or the traced programs. Recordings of "
		   "different runs or hosts merge by the names of their locks.",
	.examples = examples,
	.groups = (1U << GROUP_COUNT) - 1,
	.adds = "from to interval holds lock-order",
	.omits = "all",
	.offline = true,
	.least_operands = 1,
	.most_operands = UINT32_MAX,
	.run = run,
};
