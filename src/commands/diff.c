/*
 * lockprof diff merges each of two recordings into one profile, and says what got better or worse.
 */
#include "analysis/quantity.h"
#include "cli/lock_types.h"
#include "commands/commands.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/present.h"
#include "cli/recorded.h"
#include "base/error.h"

struct reading {
	const struct settings *settings;
	enum side side;
	struct profile *profile; /* NULL with an error */
	GError *error;
};

static void *read_side(void *data)
{
	struct reading *reading = data;
	g_autoptr(replay_t) replay =
		recorded_open(reading->settings, reading->side, 1, &reading->error);

	reading->profile = replay ? recorded_merge(replay, NULL, &reading->error) : NULL;
	return NULL;
}

/*
 * Reading takes most of the time, so the two are read at once. The first one's error comes first.
 * Nothing that reads may therefore call patterns_match(), whose cache has no lock.
 */
static bool read_sides(const struct settings *settings, struct profile **before,
		       struct profile **after, GError **error)
{
	struct reading first = { settings, .side = BEFORE }, second = { settings, .side = AFTER };
	GThread *thread = g_thread_try_new("reader", read_side, &second, NULL);

	read_side(&first);
	if (thread)
		g_thread_join(thread);
	else
		read_side(&second);
	*before = first.profile;
	*after = second.profile;
	if (first.error)
		g_clear_error(&second.error);
	*error = first.error ?: second.error;
	return *before && *after;
}

static bool check_format(const struct format *format, GError **error)
{
	return format->write_diff ||
	       fail_usage(error, "lockprof diff does not write %s; choose text, --json or --svg",
			  format->name);
}

static bool check_sides(const struct settings *settings, const struct profile *const *sides,
			GError **error)
{
	const char *const *paths = (const char *const *)settings->operands->pdata;

	if (sides[BEFORE]->mode != sides[AFTER]->mode)
		return fail(error,
			    "'%s' is a recording of %s, and '%s' of %s; record both the same way",
			    paths[BEFORE], mode_names[sides[BEFORE]->mode], paths[AFTER],
			    mode_names[sides[AFTER]->mode]);
	for (int side = 0; side < SIDE_COUNT; side++)
		if (!sides[side]->duration_ns)
			return fail(error, "'%s' covers no time; record for longer", paths[side]);
	return filter_check_types(&settings->view.filter, sides, SIDE_COUNT, error);
}

static bool present(const struct diff *diff, const struct settings *settings,
		    struct destination *destination, GError **error)
{
	FILE *out = destination_begin(destination, error);

	if (!out)
		return false;

	struct output_options options = present_options(settings, destination);

	settings->format->write_diff(out, diff, &options);
	if (!destination_commit(destination, error))
		return false;
	for (guint i = 0; !settings->quiet && i < diff->warnings->len; i++)
		message_warning(diff->warnings->pdata[i]);
	return true;
}

static int gate(const struct diff *diff, const struct settings *settings)
{
	const struct change *worst = diff_worst(diff);

	if (!settings->fail_over_ns || !worst || change_size(worst) <= settings->fail_over_ns)
		return 0;

	g_autofree char *reason =
		g_strdup_printf("--fail-over %s: the wait for %s grew by %s per second",
				quantity_time(settings->fail_over_ns).text, worst->name,
				quantity_time(change_size(worst)).text);

	if (!settings->quiet)
		message_error(reason);
	return STATUS_GATE;
}

static int run(const struct settings *settings, GError **error)
{
	g_autoptr(destination_t) destination = check_format(settings->format, error)
						       ? recorded_open_destination(settings, error)
						       : NULL;
	g_autoptr(profile_t) before = NULL;
	g_autoptr(profile_t) after = NULL;

	if (!destination || !read_sides(settings, &before, &after, error) ||
	    !check_sides(settings, (const struct profile *const[]){ before, after }, error))
		return (*error)->code;

	g_autoptr(diff_t) diff = diff_create(before, after, &settings->view);

	if (!present(diff, settings, destination, error))
		return (*error)->code;
	return gate(diff, settings);
}

static const struct example examples[] = {
	{ "lockprof diff old.lockprof new.lockprof", "did the fix work?" },
	{ "lockprof diff old new --holders --from 5", "by holder, after a warm-up" },
	{ "lockprof diff old new --fail-over 50ms", "fail a build that got worse" },
	{ NULL, NULL },
};

const struct command command_diff = {
	.name = "diff",
	.usage = "lockprof diff BEFORE AFTER [OPTIONS]",
	.summary = "Compare two recordings, lock by lock. Waits are per second traced, and so is "
		   "--fail-over, which here limits how much a lock's wait may grow.",
	.examples = examples,
	.groups = 1U << GROUP_TARGET | 1U << GROUP_FILTER | 1U << GROUP_GENERAL,
	.adds = "from to top holders verbose quiet color json svg output fail-over",
	.omits = "all",
	.offline = true,
	.least_operands = SIDE_COUNT,
	.most_operands = SIDE_COUNT,
	.run = run,
};
