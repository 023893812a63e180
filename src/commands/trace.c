/*
 * The default command traces, merges the slices and reports. With -i it reports on each slice, and
 * keeps the whole only if a gate needs it.
 */
#include <unistd.h>

#include "commands/commands.h"
#include "cli/gate.h"
#include "cli/options.h"
#include "cli/present.h"
#include "cli/progress.h"
#include "cli/session.h"
#include "profile/copy.h"
#include "profile/trim.h"

struct outcome {
	struct profile *whole; /* NULL if nothing needs it */
	struct profile *last;  /* the last slice of a series, which is yet to be shown */
	struct trend *trend;   /* or NULL */
};

static void outcome_clear(struct outcome *outcome)
{
	g_clear_pointer(&outcome->whole, profile_destroy);
	g_clear_pointer(&outcome->last, profile_destroy);
	g_clear_pointer(&outcome->trend, trend_destroy);
}

typedef struct outcome outcome_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(outcome_t, outcome_clear)

static bool shows_progress(const struct settings *settings)
{
	return !settings->quiet && isatty(STDERR_FILENO);
}

static void add_to_whole(struct outcome *outcome, const struct profile *slice, uint32_t max_rows)
{
	if (!outcome->whole)
		outcome->whole = profile_create(slice->mode);
	profile_merge(outcome->whole, slice);
	outcome->whole = profile_trim(outcome->whole, max_rows);
}

/* `series` may be NULL. A reader that goes away, as `head` does, ends the trace. */
static struct outcome trace_to_the_end(struct session *session, const struct settings *settings,
				       struct series *series)
{
	struct outcome outcome = { .trend = present_begin_trend(settings) };

	for (bool is_last = false; !is_last;) {
		g_autoptr(profile_t) slice = NULL;

		is_last = session_wait(session, -1, &slice) == SESSION_LAST_SLICE;
		trend_add(outcome.trend, slice);
		if (!series && !outcome.whole)
			outcome.whole = g_steal_pointer(&slice);
		else if (!series || gate_is_set(settings))
			add_to_whole(&outcome, slice, settings->trace.max_entries);
		if (!series)
			continue;
		if (shows_progress(settings))
			progress_erase();
		if (is_last)
			outcome.last = g_steal_pointer(&slice);
		else if (!series_add(series, slice))
			session_stop(session);
	}
	return outcome;
}

/* Closes the session. */
static int trace_and_report(struct session *session, const struct settings *settings,
			    struct destination *destination, GError **error)
{
	bool in_series = settings->trace.interval_ns && settings->format->has_series;
	g_autoptr(series_t) series = in_series ? series_begin(settings, destination, error) : NULL;

	if (in_series && !series) {
		session_close(session);
		return (*error)->code;
	}

	g_auto(outcome_t) outcome = trace_to_the_end(session, settings, series);
	int command_status = session_close(session);

	if (series)
		series_add(series, outcome.last);
	if (series ? !destination_commit(destination, error)
		   : !present_profile(outcome.whole, outcome.trend, settings, destination, error))
		return (*error)->code;
	return command_status ? command_status : gate_status(outcome.whole, settings);
}

static int run(const struct settings *settings, GError **error)
{
	g_autoptr(destination_t) destination = destination_open(settings->output_path, error);

	if (!destination)
		return (*error)->code;

	struct session_options options = {
		.trace = &settings->trace,
		.progress = shows_progress(settings),
		.command_output_to_stderr =
			settings->format != format_text && destination_is_stdout(destination),
	};

	struct session *session = session_open(&options, error);

	if (!session)
		return (*error)->code;
	return trace_and_report(session, settings, destination, error);
}

static const struct example examples[] = {
	{ "lockprof -p 4121 -d 10", "a running process, for 10 seconds" },
	{ "lockprof -- ./server --port 8080", "a command and its children" },
	{ "lockprof -d 5 -k wait_max --hist", "the system's longest waits" },
	{ "lockprof -p 4121 -i 1 --by caller", "who waits, second by second" },
	{ "lockprof -p 4121 -d 10 --worst 10", "the longest waits, and who caused each" },
	{ "lockprof -p 4121 -d 1 --fail-on-deadlock", "is this process deadlocked?" },
	{ "lockprof -p 4121 --holders -o held.folded", "the stacks that cause the waiting" },
	{ "lockprof -p 4121 -d 10 -o locks.html", "a page with flame graphs" },
	{ "lockprof --offcpu --folded > off.folded", "all blocking, until Ctrl-C" },
	{ NULL, NULL },
};

const struct command command_trace = {
	.usage = "lockprof [OPTIONS] [-- COMMAND...]",
	.summary = "Find the locks that threads wait for, who holds them, and why for so long. "
		   "Tracing needs root.",
	.examples = examples,
	.groups = (1U << GROUP_COUNT) - 1,
	.run = run,
};
