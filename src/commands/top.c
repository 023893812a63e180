/*
 * lockprof top redraws a live view after each slice and each key. Where the output is no terminal,
 * it prints a table every interval.
 */
#include <signal.h>

#include "commands/commands.h"
#include "cli/redirection.h"
#include "cli/signal_pipe.h"
#include "cli/options.h"
#include "cli/present.h"
#include "cli/session.h"
#include "profile/history.h"
#include "store/dated_name.h"
#include "top/panes.h"
#include "top/plain.h"

struct top {
	struct session *session;
	struct screen *screen;
	struct signal_pipe *signal_pipe;
	struct timeline *timeline;
	struct view view;
	bool color;
	bool is_resetting; /* the slice under way began before the reset */
	bool has_quit;
};

static void save(struct top *top)
{
	g_autofree char *path = dated_name_path(".", "top", g_get_real_time() * 1000);
	g_autoptr(GError) error = NULL;

	if (!timeline_total(top->timeline))
		view_notify(&top->view, "Nothing to save yet: no interval has ended.");
	else if (timeline_save(top->timeline, path, &error))
		view_notify(&top->view, "Saved %s", path);
	else
		view_notify(&top->view, "Not saved: %s", error->message);
}

static void act(struct top *top, enum action action)
{
	if (action == ACTION_RESET) {
		timeline_reset(top->timeline);
		top->is_resetting = true;
		session_cut(top->session);
	}
	if (action == ACTION_RESET || action == ACTION_RESUME)
		view_show(&top->view, snapshot_take(top->timeline));
	if (action == ACTION_SAVE)
		save(top);
	if (action == ACTION_QUIT) {
		top->has_quit = true;
		session_stop(top->session);
	}
}

static void take_input(struct top *top)
{
	for (int number; (number = signal_pipe_take_signal(top->signal_pipe));)
		if (number != SIGWINCH && number != SIGCONT)
			session_stop(top->session);
	for (gunichar key; (key = screen_take_key(top->screen));)
		act(top, view_press(&top->view, key));
	if (screen_is_gone(top->screen))
		act(top, ACTION_QUIT);
}

static void take_slice(struct top *top, struct profile *slice)
{
	if (top->is_resetting)
		profile_destroy(slice);
	else
		timeline_add(top->timeline, slice);
	top->is_resetting = session_is_cutting(top->session);
	if (!top->view.paused)
		view_show(&top->view, snapshot_take(top->timeline));
}

static void draw(struct top *top)
{
	int marked;
	g_autofree char *text = panes_draw(&top->view, screen_measure(top->screen), &marked);

	screen_paint(top->screen, text, marked, top->color);
}

static void interact(struct top *top)
{
	signal_pipe_add(top->signal_pipe, screen_fd(top->screen));
	for (enum session_event event = SESSION_INPUT; event != SESSION_LAST_SLICE;) {
		struct profile *slice;

		take_input(top);
		draw(top);
		event = session_wait(top->session, signal_pipe_fd(top->signal_pipe), &slice);
		if (slice)
			take_slice(top, slice);
	}
}

/* A view that the user did not quit leaves its total on the terminal. */
static void report_total(const struct top *top, const struct settings *settings, GError **error)
{
	const struct profile *total = top->has_quit ? NULL : timeline_total(top->timeline);
	g_autoptr(destination_t) destination = total ? destination_open(NULL, error) : NULL;

	if (destination)
		present_profile(total, NULL, settings, destination, error);
}

static int run_on_screen(const struct settings *settings, struct trace_options *trace,
			 struct screen *screen, GError **error)
{
	/* The last three would end lockprof and leave the terminal as ncurses has set it. */
	static const int signals[] = { SIGWINCH, SIGCONT, SIGQUIT, SIGUSR1, SIGUSR2, 0 };
	g_autoptr(signal_pipe_t) signal_pipe = signal_pipe_open(signals, error);
	struct top top = { .screen = screen,
			   .signal_pipe = signal_pipe,
			   .color = present_wants_color(settings->color, true) };
	int status = 0;

	trace->long_waits = TRACE_DEFAULT_LONG_WAITS;
	top.timeline = timeline_create(&settings->view, history_rows(trace->max_entries));
	view_start(&top.view, &settings->view);
	top.view.output = settings->output;
	top.view.unicode = screen_has_unicode(screen);
	top.view.one_process = trace->command || trace->pids->len + trace->tids->len == 1;

	struct redirection *redirection = trace->command ? redirection_begin() : NULL;

	if (signal_pipe)
		top.session = session_open(&(struct session_options){ .trace = trace }, error);
	if (redirection)
		redirection_end(redirection);
	if (top.session)
		interact(&top);
	screen_close(screen);
	if (top.session)
		status = session_close(top.session);
	if (redirection)
		redirection_replay(redirection);
	if (top.session)
		report_total(&top, settings, error);
	view_clear(&top.view);
	timeline_destroy(top.timeline);
	return *error ? (*error)->code : status;
}

static void print_tables(struct session *session, struct series *series, uint64_t interval_ns)
{
	for (bool goes_on = true, is_first = true; goes_on; is_first = false) {
		g_autoptr(profile_t) slice = NULL;

		goes_on = session_wait(session, -1, &slice) != SESSION_LAST_SLICE;
		/* A very short last slice is left out, as its rates would be noise. */
		if (goes_on || is_first || profile_span_ns(slice) >= interval_ns / 10)
			goes_on &= series_add(series, slice);
	}
}

static int run_plain(const struct settings *settings, const struct trace_options *trace,
		     GError **error)
{
	g_autoptr(destination_t) destination = destination_open(NULL, error);
	struct settings plain = *settings;
	struct session *session =
		destination ? session_open(&(struct session_options){ .trace = trace }, error)
			    : NULL;

	if (!session)
		return (*error)->code;
	plain.format = &plain_format;

	g_autoptr(series_t) series = series_begin(&plain, destination, error);

	if (series)
		print_tables(session, series, trace->interval_ns);

	int status = session_close(session);

	return series && destination_commit(destination, error) ? status : (*error)->code;
}

static int run(const struct settings *settings, GError **error)
{
	struct trace_options trace = settings->trace;
	struct screen *screen = screen_open();

	if (!trace.interval_ns)
		trace.interval_ns = TRACE_DEFAULT_INTERVAL_NS;
	return screen ? run_on_screen(settings, &trace, screen, error)
		      : run_plain(settings, &trace, error);
}

static const struct example examples[] = {
	{ "lockprof top", "the whole system" },
	{ "lockprof top -p 4121 -k wait_max", "one process, by its longest waits" },
	{ "lockprof top -i 10 -n 5 >> locks.log", "a plain table every 10 seconds" },
	{ NULL, NULL },
};

const struct command command_top = {
	.name = "top",
	.usage = "lockprof top [OPTIONS] [-- COMMAND...]",
	.summary = "Rank the locks live. Press ? for the keys. When the output is not a terminal, "
		   "it prints a table every interval.",
	.examples = examples,
	.groups = 1U << GROUP_TARGET | 1U << GROUP_TIME | 1U << GROUP_FILTER | 1U << GROUP_COST |
		  1U << GROUP_GENERAL,
	.omits = "state",
	.adds = "sort top verbose quiet color",
	.run = run,
};
