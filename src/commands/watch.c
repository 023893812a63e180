/*
 * lockprof watch traces for days. Each slice goes to the metrics, to a history of bounded size and,
 * with --dir, to rotating recordings. A signal has the history reported, or reset.
 */
#include <signal.h>

#include "commands/commands.h"
#include "cli/signal_pipe.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/present.h"
#include "cli/session.h"
#include "output/export/prometheus.h"
#include "base/error.h"
#include "profile/history.h"
#include "watch/archive.h"
#include "watch/metrics.h"
#include "watch/profiles.h"

#define NS_PER_MINUTE 60000000000ULL
#define SIGNAL_DUMP SIGUSR1
#define SIGNAL_RESET SIGUSR2

struct watch {
	const struct settings *settings;
	struct server *server;
	struct archive *archive; /* or NULL */
	struct signal_pipe *signal_pipe;
	struct metrics *metrics;
	struct profiles *profiles; /* or NULL */
	struct profile *history;   /* since the start or the last reset; NULL until a slice ends */
	GHashTable *warned;
	uint64_t recording_failures;
	bool is_recording_failing;
};

static void watch_clear(struct watch *watch)
{
	g_clear_pointer(&watch->profiles, profiles_destroy);
	g_clear_pointer(&watch->server, server_close);
	g_clear_pointer(&watch->archive, archive_close);
	g_clear_pointer(&watch->signal_pipe, signal_pipe_close);
	g_clear_pointer(&watch->metrics, metrics_destroy);
	g_clear_pointer(&watch->warned, g_hash_table_unref);
	profile_destroy(watch->history);
}

typedef struct watch watch_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(watch_t, watch_clear)

static bool open_archive(struct watch *watch, GError **error)
{
	struct watch_options options = watch->settings->watch;

	if (!options.folder && (options.rotate_ns || options.max_disk_bytes))
		return fail_usage(error, "%s is about recordings; say where they go with --dir",
				  options.rotate_ns ? "--rotate" : "--max-disk");
	if (!options.folder)
		return true;
	if (!options.rotate_ns)
		options.rotate_ns = WATCH_DEFAULT_ROTATE_MINUTES * NS_PER_MINUTE;
	if (!options.max_disk_bytes)
		options.max_disk_bytes = (uint64_t)WATCH_DEFAULT_MAX_DISK_GIB << 30;
	watch->archive = archive_open(&options, error);
	return watch->archive;
}

/* All that can go wrong before tracing does so here. */
static bool prepare(struct watch *watch, GError **error)
{
	const struct watch_options *options = &watch->settings->watch;

	watch->metrics =
		metrics_create(LOCKPROF_VERSION, options->max_series ? options->max_series
								     : WATCH_DEFAULT_MAX_SERIES);
	watch->server = server_open(options->listen ? options->listen : WATCH_DEFAULT_LISTEN,
				    options->serves_pprof, error);
	if (!watch->server || !open_archive(watch, error))
		return false;
	if (options->serves_pprof)
		watch->profiles = profiles_create(watch->server,
						  history_rows(watch->settings->trace.max_entries));
	watch->signal_pipe = signal_pipe_open((const int[]){ SIGNAL_DUMP, SIGNAL_RESET, 0 }, error);
	return watch->signal_pipe;
}

static bool publish(struct watch *watch, GError **error)
{
	GString *text = g_string_new(NULL);

	metrics_write(text, watch->metrics);
	if (watch->archive) {
		prometheus_total(text, &(struct prometheus_total){
					       "lockprof_recording_failures_total",
					       "Times that a recording could not be written.",
					       watch->recording_failures });
		prometheus_total(
			text, &(struct prometheus_total){ "lockprof_recordings_size_bytes",
							  "Size of the recordings that are kept.",
							  archive_size_bytes(watch->archive) });
	}
	return server_publish(watch->server, text, error);
}

/* A full disk must not end the metrics, nor fill the log. */
static void record(struct watch *watch, const struct profile *slice, bool rotates)
{
	g_autoptr(GError) error = NULL;

	if (archive_add(watch->archive, slice, &error) && rotates)
		archive_rotate(watch->archive, &error);
	if (error && !watch->is_recording_failing)
		message_warning(error->message);
	watch->is_recording_failing = error;
	watch->recording_failures += error != NULL;
}

static void count(struct watch *watch, const struct profile *slice, bool is_last)
{
	struct view_options whole = watch->settings->view;

	whole.top = 0;

	g_autoptr(report_t) report = report_create(slice, &whole);

	metrics_add(watch->metrics, slice, report);
	if (watch->profiles)
		profiles_add(watch->profiles, report, is_last);
}

static void take_slice(struct watch *watch, const struct profile *slice, bool rotates)
{
	const struct settings *settings = watch->settings;

	watch->history =
		history_add(watch->history, slice, history_rows(settings->trace.max_entries));
	/* A history drops old warnings, and adds one of its own when it is trimmed. */
	if (!settings->quiet) {
		message_new_warnings(&watch->warned, slice->warnings);
		message_new_warnings(&watch->warned, watch->history->warnings);
	}
	if (watch->archive)
		record(watch, slice, rotates);
	publish(watch, NULL);
}

static bool dump(const struct watch *watch, GError **error)
{
	g_autoptr(destination_t) destination =
		destination_open(watch->settings->output_path, error);
	struct settings settings = *watch->settings;

	settings.quiet = true; /* the warnings were given as they came */
	return destination && present_profile(watch->history, NULL, &settings, destination, error);
}

static void handle_request(struct watch *watch, int request)
{
	g_autoptr(GError) error = NULL;

	if (request == SIGNAL_RESET)
		g_clear_pointer(&watch->history, profile_destroy);
	else if (request == SIGNAL_DUMP && !dump(watch, &error))
		message_warning(error->message);
}

/* A request waits for a slice that ends at once, so that it falls exactly between two. */
static void follow(struct watch *watch, struct session *session)
{
	for (int request = 0;;) {
		g_autoptr(profile_t) slice = NULL;
		enum session_event event = session_wait(
			session, request ? -1 : signal_pipe_fd(watch->signal_pipe), &slice);

		if (event == SESSION_INPUT) {
			request = signal_pipe_take_signal(watch->signal_pipe);
			session_cut(session);
			continue;
		}

		bool is_due = !session_is_cutting(session);

		count(watch, slice, event == SESSION_LAST_SLICE);
		take_slice(watch, slice,
			   event == SESSION_LAST_SLICE || (is_due && request == SIGNAL_DUMP));
		if (event == SESSION_LAST_SLICE)
			return;
		if (!is_due)
			continue;
		handle_request(watch, request);
		request = 0;
	}
}

static bool serve(struct watch *watch, GError **error)
{
	/* A log that is closed must not end a watch. */
	signal(SIGPIPE, SIG_IGN);
	if (!publish(watch, error))
		return false;
	if (!watch->settings->quiet)
		fprintf(stderr, "lockprof: serving %s\n", server_url(watch->server));
	return true;
}

static int run(const struct settings *settings, GError **error)
{
	g_auto(watch_t) watch = { .settings = settings };
	g_autoptr(destination_t) trial = destination_open(settings->output_path, error);
	struct trace_options trace = settings->trace;

	if (!trial || !prepare(&watch, error))
		return (*error)->code;
	if (!trace.interval_ns)
		trace.interval_ns = TRACE_DEFAULT_INTERVAL_NS;
	trace.is_watching = true;
	if (watch.archive && !trace.long_waits)
		trace.long_waits = TRACE_DEFAULT_LONG_WAITS;

	struct session_options options = {
		.trace = &trace,
		.command_output_to_stderr =
			settings->format != format_text && destination_is_stdout(trial),
	};
	struct session *session = session_open(&options, error);

	if (!session)
		return (*error)->code;
	if (serve(&watch, error))
		follow(&watch, session);

	int status = session_close(session);

	if (*error || !dump(&watch, error))
		return (*error)->code;
	return status ? status : watch.is_recording_failing ? ERROR_FAILED : 0;
}

static const struct example examples[] = {
	{ "lockprof watch", "the whole system, on loopback" },
	{ "lockprof watch -G shop.service --listen 9000", "one service, through restarts" },
	{ "lockprof watch --dir /var/lib/lockprof", "keep recordings too" },
	{ NULL, NULL },
};

const struct command command_watch = {
	.name = "watch",
	.usage = "lockprof watch [OPTIONS] [-- COMMAND...]",
	.summary = "Trace for days, with Prometheus metrics and rotating recordings. SIGUSR1 "
		   "writes a report of all since the start, or since the last SIGUSR2.",
	.examples = examples,
	.groups = 1U << GROUP_TARGET | 1U << GROUP_TIME | 1U << GROUP_FILTER | 1U << GROUP_VIEW |
		  1U << GROUP_FORMAT | 1U << GROUP_COST | 1U << GROUP_GENERAL,
	.omits = "state wakers",
	.adds = "listen serve-pprof max-series dir rotate max-disk",
	.run = run,
};
