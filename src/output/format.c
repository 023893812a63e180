/* The table of formats. A new format needs a row here, and a function that writes it. */
#include "output/format.h"

#include <string.h>

static const struct format formats[] = {
	{ "text", ".txt", 10, true, text_write, .has_groups = true, .has_series = true,
	  .merges_families = true, .has_worst = true, .write_diff = diff_text_write },
	{ "json", ".json", 0, true, json_write, .has_groups = true, .has_series = true,
	  .has_worst = true, .has_kernel_addresses = true, .write_diff = diff_json_write },
	{ "csv", ".csv", 0, false, csv_write, .has_groups = true, .has_kernel_addresses = true },
	{ "folded", ".folded", 0, false, .write = folded_write, .merges_families = true },
	{ "svg", ".svg", 0, false, svg_write, .merges_families = true,
	  .write_diff = diff_svg_write },
	{ "html", ".html", 1000, true, html_write, .has_trend = true, .merges_families = true,
	  .has_worst = true, .default_worst = 10, .has_kernel_addresses = true },
	{ "pprof", ".pprof", 0, false, pprof_write, .is_binary = true },
	{ "callgrind", ".callgrind", 0, false, .write = callgrind_write, .merges_families = true },
	{ "dot", ".dot", 0, false, .write = dot_write, .has_inversions = true,
	  .merges_families = true },
	{ "timeline", ".timeline", 0, false, timeline_write, .of_long_waits = true },
};

const struct format *const format_text = &formats[0];

const struct format *format_by_name(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
		if (!strcmp(formats[i].name, name))
			return &formats[i];
	return NULL;
}

const struct format *format_by_path(const char *path)
{
	const char *extension = path ? strrchr(path, '.') : NULL;

	if (extension && !g_ascii_strcasecmp(extension, ".htm"))
		return format_by_name("html");
	for (size_t i = 0; extension && i < G_N_ELEMENTS(formats); i++)
		if (!g_ascii_strcasecmp(formats[i].extension, extension))
			return &formats[i];
	return format_text;
}

bool format_is_foreign(const char *path)
{
	return path &&
	       g_regex_match_simple("\\.(png|jpe?g|gif|webp|pdf|xlsx?|docx?|xml|ya?ml|gz|zip)$",
				    path, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}
