/* lockprof flamegraph reads the folded stacks of any profiler, and draws them as an SVG file. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "commands/commands.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/recorded.h"
#include "flame/reader.h"
#include "output/html/svg.h"
#include "base/error.h"

static uint64_t unit_ns(const char *unit)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	uint64_t time_ns = 1;

	for (size_t i = 0; i < G_N_ELEMENTS(units); i++, time_ns *= 1000)
		if (!g_strcmp0(units[i], unit))
			return time_ns;
	return 0;
}

/* NULL for standard input. */
static const char *input_path(const struct settings *settings)
{
	const char *path = settings->operands->len ? settings->operands->pdata[0] : "-";

	return strcmp(path, "-") ? path : NULL;
}

static bool check_usage(const struct settings *settings, GError **error)
{
	const struct format *promised = format_by_path(settings->output_path);

	if (promised != format_text && promised != format_by_name("svg"))
		return fail_usage(error, "lockprof flamegraph writes SVG; end '%s' in .svg",
				  settings->output_path);
	if (!settings->operands->len && isatty(STDIN_FILENO))
		return fail_usage(error, "give a file of folded stacks, or pipe them in");
	return true;
}

static struct flame_tree *read_tree(const struct settings *settings, GError **error)
{
	const char *path = input_path(settings);
	g_autofree char *title = path ? g_strdup_printf("'%s'", path) : g_strdup("standard input");
	g_autofree char *warning = NULL;
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);

	if (fd < 0) {
		(void)fail(error, "cannot read %s: %s", title, g_strerror(errno));
		return NULL;
	}

	struct flame_tree *tree = flame_read_folded(fd, title, &warning, error);

	if (warning && !settings->quiet)
		message_warning(warning);
	return tree;
}

static int run(const struct settings *settings, GError **error)
{
	g_autoptr(destination_t) destination =
		check_usage(settings, error) ? recorded_open_destination(settings, error) : NULL;
	struct flame_tree *tree = destination ? read_tree(settings, error) : NULL;

	if (!tree)
		return (*error)->code;

	const char *unit = settings->unit;
	g_autofree char *suffix = unit && !unit_ns(unit) ? g_strconcat(" ", unit, NULL) : NULL;
	g_autoptr(flame_t) flame =
		flame_create(tree, SVG_MOST_FRAMES, unit_ns(unit), suffix ? suffix : "");
	FILE *out = destination_begin(destination, error);

	if (!out)
		return (*error)->code;
	svg_draw(out, flame, settings->title ? settings->title : "Flame graph", "");
	return destination_commit(destination, error) ? 0 : (*error)->code;
}

static const struct example examples[] = {
	{ "lockprof flamegraph out.folded -o out.svg", "from any profiler" },
	{ "lockprof flamegraph --unit us < a > a.svg", "counts that are microseconds" },
	{ NULL, NULL },
};

const struct command command_flamegraph = {
	.name = "flamegraph",
	.usage = "lockprof flamegraph [FOLDED] [OPTIONS]",
	.summary = "Draw folded stacks as an SVG flame graph. They come from a file, which may be "
		   "gzipped, or from standard input. With two counts on every line, the graph "
		   "compares them.",
	.examples = examples,
	.groups = 1U << GROUP_GENERAL,
	.adds = "title unit quiet svg output",
	.offline = true,
	.own_output = true,
	.most_operands = 1,
	.run = run,
};
