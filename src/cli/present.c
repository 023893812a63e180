#include "cli/present.h"

#include <string.h>

#include "cli/message.h"
#include "output/losses.h"

static bool wants_color(enum color_choice choice, bool terminal)
{
	const char *no_color = g_getenv("NO_COLOR");

	if (choice != COLOR_AUTO)
		return choice == COLOR_ALWAYS;
	return terminal && !(no_color && *no_color) && g_strcmp0(g_getenv("TERM"), "dumb");
}

static void warn(const struct report *report, const struct settings *settings)
{
	const struct profile *profile = report->profile;
	g_autofree char *losses = losses_describe(&profile->lost);

	for (guint i = 0; !settings->quiet && i < profile->warnings->len; i++)
		message_warning(profile->warnings->pdata[i]);
	if (settings->format->states_losses)
		return;
	/* Even with -q: nothing else would say that the output is incomplete. */
	if (losses)
		message_warning(losses);
	if (settings->quiet)
		return;
	if (profile->deadlocks->len)
		message_warning("There is a deadlock; the text report shows it.");
	if (!report->locks->len && !report->times->len)
		message_warning("No waiting was seen, so the output has no stacks.");
}

bool present_profile(const struct profile *profile, const struct settings *settings,
		     struct destination *destination, GError **error)
{
	g_autoptr(report_t) report = report_create(profile, &settings->view);
	struct output_options options = settings->output;
	FILE *out = destination_begin(destination, error);

	if (!out)
		return false;
	options.width = destination_width(destination);
	options.color = wants_color(settings->color, options.width);
	settings->format->write(out, report, &options);
	if (!destination_commit(destination, error))
		return false;
	warn(report, settings);
	return true;
}
