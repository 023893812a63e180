/*
 * Analyses a profile, has the chosen format write the report, and then prints on standard error
 * whatever that format has no place for.
 */
#include "cli/present.h"

#include <string.h>

#include "analysis/rank/timed_holds.h"
#include "base/each.h"
#include "cli/lock_types.h"
#include "cli/message.h"
#include "output/losses.h"

struct series {
	const struct settings *settings;
	struct destination *destination;
	FILE *out;
	GHashTable *warned;
};

bool present_wants_color(enum color_choice choice, bool terminal)
{
	const char *no_color = g_getenv("NO_COLOR");

	if (choice != COLOR_AUTO)
		return choice == COLOR_ALWAYS;
	return terminal && !(no_color && *no_color) && g_strcmp0(g_getenv("TERM"), "dumb");
}

struct output_options present_options(const struct settings *settings,
				      const struct destination *destination)
{
	struct output_options options = settings->output;

	options.width = destination_width(destination);
	options.color = present_wants_color(settings->color, options.width);
	return options;
}

static bool has_wakers(const struct report *report)
{
	for (guint i = 0; i < report->times->len; i++)
		if (g_array_index(report->times, struct time_row, i).waker)
			return true;
	return false;
}

/*
 * Writes the report, and returns the warnings that bear on it. Advice on symbols is of no use to
 * the reader of a text in which no name is missing.
 */
static GArray *write_report(FILE *out, const struct report *report, const struct format *format,
			    struct output_options options)
{
	GArray *warnings = g_array_new(false, false, sizeof(struct warning));
	bool shows_offsets = format != format_text;

	options.shows_offsets = &shows_offsets;
	format->write(out, report, &options);
	FOR_EACH (const struct warning, warning, report->profile->warnings)
		if (shows_offsets || warning->gap != GAP_UNNAMED)
			g_array_append_vals(warnings, warning, 1);
	return warnings;
}

static void warn(const struct report *report, const GArray *warnings,
		 const struct settings *settings)
{
	const struct profile *profile = report->profile;
	g_autofree char *losses = losses_describe(profile);
	g_autofree char *children = losses_describe_children(profile);
	g_autofree char *slowdown = timed_holds_warn_of_slowdown(report);

	if (!settings->quiet)
		message_warnings(warnings);
	if (slowdown && !settings->quiet)
		message_warning(slowdown);
	if (settings->format->states_losses)
		return;
	/* Even with -q: nothing else would say that the output is incomplete. */
	if (losses)
		message_warning(losses);
	if (settings->quiet)
		return;
	if (children)
		message_warning(children);
	if (profile->deadlocks->len)
		message_warning("There is a deadlock; the text report shows it.");
	else if (report->stuck->len)
		message_warning("A lock is stuck; the text report shows it.");
	else if (report->verdict.kind == VERDICT_BLOCKED)
		message_warning("Jobs are held up by what is no lock; the text report shows it.");
	if (report->holds->len || (report->inversions->len && !settings->format->has_inversions))
		message_warning(
			"This format has only the waits; text, --json and --html have the rest.");
	else if (!report->locks->len && !report->times->len && !report->inversions->len)
		message_warning(
			filter_is_set(&report->view.filter)
				? "No waiting passes the filters, so the output has no data."
				: "No waiting was seen, so the output has no data.");
	else if (settings->format->of_long_waits && !profile->long_waits->len)
		message_warning("No single wait was long enough for the timeline; the text report "
				"shows their sum.");
	if (report->view.wakers && report->times->len && !has_wakers(report))
		message_warning("No waker is known. A recording has them only if it was made with "
				"--wakers.");
}

struct trend *present_begin_trend(const struct settings *settings)
{
	return settings->format->has_trend
		       ? trend_create(&settings->view, settings->trace.interval_ns)
		       : NULL;
}

static struct report *analyze(const struct profile *profile, const struct settings *settings)
{
	struct view_options view = settings->view;

	view.merges_families = settings->format->merges_families;
	return report_create(profile, &view);
}

static FILE *begin_output(const struct settings *settings, struct destination *destination,
			  GError **error)
{
	if (settings->format->has_kernel_addresses ||
	    (settings->format == format_text && settings->output.verbose))
		destination_make_private(destination);
	return destination_begin(destination, error);
}

bool present_profile(const struct profile *profile, const struct trend *trend,
		     const struct settings *settings, struct destination *destination,
		     GError **error)
{
	if (!filter_check_types(&settings->view.filter, &profile, 1, error))
		return false;

	g_autoptr(report_t) report = analyze(profile, settings);
	FILE *out = begin_output(settings, destination, error);

	if (!out)
		return false;

	struct output_options options = present_options(settings, destination);

	options.trend = trend;

	g_autoptr(GArray) warnings = write_report(out, report, settings->format, options);

	if (!destination_commit(destination, error))
		return false;
	warn(report, warnings, settings);
	return true;
}

struct series *series_begin(const struct settings *settings, struct destination *destination,
			    GError **error)
{
	FILE *out = begin_output(settings, destination, error);

	if (!out)
		return NULL;

	struct series *series = g_new(struct series, 1);

	*series = (struct series){ settings, destination, out, NULL };
	return series;
}

void series_destroy(struct series *series)
{
	g_clear_pointer(&series->warned, g_hash_table_unref);
	g_free(series);
}

bool series_add(struct series *series, const struct profile *profile)
{
	const struct settings *settings = series->settings;
	g_autoptr(report_t) report = analyze(profile, settings);
	struct output_options options = present_options(settings, series->destination);

	options.in_series = true;

	g_autoptr(GArray) warnings = write_report(series->out, report, settings->format, options);
	bool is_open = destination_flush(series->destination);

	if (!settings->quiet)
		message_new_warnings(&series->warned, warnings);
	return is_open;
}
