/*
 * lockprof doctor prints the findings of a checkup: what this machine allows, and how to get the
 * rest.
 */
#include "base/each.h"
#include "base/error.h"
#include "cli/checkup.h"
#include "cli/destination.h"
#include "cli/options.h"
#include "commands/commands.h"
#include "output/text/page.h"

#define TOPIC_COLUMN 9
#define TEXT_COLUMN 21

static const char *const health_names[HEALTH_COUNT] = {
	[HEALTH_OK] = "ok",
	[HEALTH_LIMITED] = "limited",
	[HEALTH_BLOCKED] = "blocked",
	[HEALTH_UNKNOWN] = "unknown",
};

/* Returns whether tracing works. */
static bool put_findings(struct page *page, const GArray *findings)
{
	unsigned counts[HEALTH_COUNT] = { 0 };

	FOR_EACH (const struct finding, finding, findings) {
		counts[finding->health]++;
		page_put(page, STYLE_PLAIN, "%s", health_names[finding->health]);
		page_tab(page, TOPIC_COLUMN);
		page_put(page, STYLE_PLAIN, "%s", finding->topic);
		page_wrap(page, STYLE_PLAIN, TEXT_COLUMN, "%s", finding->text);
		page_end_line(page);
	}
	page_end_line(page);
	page_wrap(page, STYLE_PLAIN, 0, "%s",
		  counts[HEALTH_BLOCKED]   ? "lockprof cannot trace: see what is blocked."
		  : counts[HEALTH_LIMITED] ? "lockprof can trace, with the limits above."
					   : "lockprof can trace.");
	page_end_line(page);
	return !counts[HEALTH_BLOCKED];
}

static int run(const struct settings *settings, GError **error)
{
	g_autoptr(destination_t) destination = destination_open(settings->output_path, error);
	g_autoptr(GArray) findings = destination ? checkup_run() : NULL;
	FILE *out = destination ? destination_begin(destination, error) : NULL;
	struct output_options options = { 0 };
	struct page page;
	bool can_trace;

	if (!out)
		return (*error)->code;
	options.width = destination_width(destination);
	page = page_start(out, &options);
	can_trace = put_findings(&page, findings);
	return destination_commit(destination, error) && can_trace ? 0 : ERROR_FAILED;
}

static const struct example examples[] = {
	{ "sudo lockprof doctor", "will it work on this machine?" },
	{ "lockprof doctor", "what does this user lack?" },
	{ NULL, NULL },
};

const struct command command_doctor = {
	.name = "doctor",
	.usage = "lockprof doctor",
	.summary = "Say what this kernel allows, and how to get the rest. The exit status is 1 if "
		   "nothing can be traced.",
	.examples = examples,
	.groups = 1U << GROUP_GENERAL,
	.offline = true,
	.run = run,
};
