/* The default command: trace, then report. */
#include <unistd.h>

#include "cli/command.h"
#include "cli/options.h"
#include "cli/present.h"
#include "cli/session.h"
#include "profile/copy.h"
#include "profile/trim.h"

static struct profile *trace_to_the_end(struct session *session, const struct settings *settings)
{
	struct profile *whole, *slice;
	enum session_event event = session_wait(session, -1, &whole);

	while (event != SESSION_LAST_SLICE) {
		event = session_wait(session, -1, &slice);
		profile_merge(whole, slice);
		profile_destroy(slice);
		whole = profile_trim(whole, settings->trace.max_entries);
	}
	return whole;
}

static int run(const struct settings *settings, GError **error)
{
	g_autoptr(destination_t) destination = destination_open(settings->output_path, error);

	if (!destination)
		return (*error)->code;

	struct session_options options = {
		.trace = &settings->trace,
		.progress = !settings->quiet && isatty(STDERR_FILENO),
		.command_output_to_stderr =
			settings->format != format_text && destination_is_stdout(destination),
	};

	int command_status;
	struct session *session = session_open(&options, &command_status, error);

	if (!session)
		return command_status ? command_status : (*error)->code;

	g_autoptr(profile_t) profile = trace_to_the_end(session, settings);

	command_status = session_close(session);
	if (!present_profile(profile, settings, destination, error))
		return (*error)->code;
	if (command_status)
		return command_status;
	return settings->fail_on_deadlock && profile->deadlocks->len ? STATUS_GATE : 0;
}

static const struct example examples[] = {
	{ "lockprof -p 4121 -d 10", "a running process, for 10 seconds" },
	{ "lockprof -- ./server --port 8080", "a command and its children" },
	{ "lockprof -d 5 -k wait_max --hist", "the system's longest waits" },
	{ "lockprof -p 4121 -d 1 --fail-on-deadlock", "is this process deadlocked?" },
	{ "lockprof -p 4121 --holders -o held.folded", "the stacks that cause the waiting" },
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
