/* lockprof record appends each slice of a trace to a file as it ends, and then sums up. */
#include <string.h>
#include <unistd.h>

#include "analysis/quantity.h"
#include "commands/commands.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/progress.h"
#include "cli/session.h"
#include "output/losses.h"
#include "profile/copy.h"
#include "base/error.h"
#include "store/recording.h"

static bool check_path(const char *path, GError **error)
{
	if (!path || !strcmp(path, "-"))
		return fail_usage(error, "a recording needs a file, as in -o run.lockprof");
	if (format_by_path(path) != format_text)
		return fail_usage(error,
				  "'%s' is named like a report; record to a name such as "
				  "run.lockprof, then convert it with lockprof report -o",
				  path);
	return true;
}

/* `summary` gets all but the rows. */
static bool record_to_the_end(struct session *session, struct recording *recording,
			      struct profile *summary, GError **error)
{
	for (bool is_last = false; !is_last;) {
		g_autoptr(profile_t) slice = NULL;

		is_last = session_wait(session, -1, &slice) == SESSION_LAST_SLICE;
		if (!recording_append(recording, slice, error))
			return false;

		g_autoptr(copier_t) copier = copier_create(summary);

		copier_add_summary(copier, slice);
	}
	return recording_finish(recording, error);
}

static void sum_up(const struct profile *summary, const char *path, uint64_t size_bytes)
{
	g_autofree char *losses = losses_describe(summary);
	g_autofree char *size = g_format_size(size_bytes);
	g_autofree char *text =
		g_strdup_printf("recorded %s (%s); read it with: lockprof report %s",
				quantity_time(profile_span_ns(summary)).text, size, path);

	message_warnings(summary->warnings);
	if (losses)
		message_warning(losses);
	if (summary->deadlocks->len)
		message_warning("There is a deadlock; the report shows it.");
	if (summary->inversions->len)
		message_warning("Locks are taken in conflicting orders; the report shows where.");
	message_error(text);
}

static int run(const struct settings *settings, GError **error)
{
	const char *path = settings->output_path;
	g_autoptr(recording_t) recording =
		check_path(path, error) ? recording_open(path, error) : NULL;
	struct trace_options trace = settings->trace;
	struct session_options options = { .trace = &trace,
					   .progress = !settings->quiet && isatty(STDERR_FILENO) };

	if (!recording)
		return (*error)->code;
	trace.interval_ns = trace.interval_ns ? trace.interval_ns : TRACE_DEFAULT_INTERVAL_NS;
	trace.long_waits = TRACE_DEFAULT_LONG_WAITS;

	struct session *session = session_open(&options, error);

	if (!session)
		return (*error)->code;

	g_autoptr(profile_t) summary = profile_create(trace.mode);
	bool recorded = record_to_the_end(session, recording, summary, error);

	if (!recorded && options.progress)
		progress_erase();

	int command_status = session_close(session);

	if (!recorded)
		return (*error)->code;
	if (!settings->quiet)
		sum_up(summary, path, recording_size_bytes(recording));
	return command_status;
}

static const struct example examples[] = {
	{ "lockprof record -o run.lockprof -p 4121", "a process, until Ctrl-C" },
	{ "lockprof record -o run.lockprof -- ./app", "a command and its children" },
	{ "lockprof record -o day.lockprof -i 1m", "the system, minute by minute" },
	{ NULL, NULL },
};

const struct command command_record = {
	.name = "record",
	.usage = "lockprof record -o FILE [OPTIONS] [-- COMMAND...]",
	.summary = "Trace into a file, for report and diff. It is saved slice by slice, each "
		   "second unless -i says otherwise. Tracing needs root.",
	.examples = examples,
	.groups = 1U << GROUP_TARGET | 1U << GROUP_TIME | 1U << GROUP_MODE | 1U << GROUP_COST |
		  1U << GROUP_GENERAL,
	.adds = "output quiet min-wait wakers as-lock",
	.own_output = true,
	.run = run,
};
