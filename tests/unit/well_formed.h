/* The grammar of each output format, checked without the code that writes it. */
#pragma once

#include <json.h>
#include <stdio.h>
#include <zlib.h>

#include "output/format.h"
#include "pprof.pb-c.h"

#define QUOTED "\"(?:[^\"\\\\\n]|\\\\[\"\\\\n])*+\""
#define CSV_FIELD "(?:\"(?![-=+@])(?:[^\"\r\n]|\"\")*+\"|\\w*)"
#define DATA_ELEMENT "<script id=\"data\" type=\"application/json\">"
#define MOST_PPROF_BYTES (16 << 20)

/* One that GLib does not know may be of a later Unicode. */
static inline bool is_plain_character(gunichar c)
{
	return (g_unichar_isprint(c) || !g_unichar_isdefined(c)) && c != 0x2028 && c != 0x2029 &&
	       c != 0xfffe && c != 0xffff;
}

/* Returns the columns of the widest line. */
static inline int assert_harmless(const char *text)
{
	int widest = 0, columns = 0;

	g_assert_true(g_utf8_validate(text, -1, NULL));
	for (; *text; text = g_utf8_next_char(text)) {
		gunichar c = g_utf8_get_char(text);

		g_assert_true(c == '\n' || is_plain_character(c));
		columns = c == '\n' ? 0 : columns + !g_unichar_iszerowidth(c) + g_unichar_iswide(c);
		widest = MAX(widest, columns);
	}
	return widest;
}

/* Each line has an ending, and matches the pattern whole. */
static inline void assert_lines(const char *text, const char *ending, const char *pattern)
{
	g_autofree char *whole = g_strdup_printf("\\A(?:%s)\\z", pattern);
	g_autoptr(GRegex) regex = g_regex_new(whole, 0, 0, NULL);
	g_auto(GStrv) lines = g_strsplit(text, ending, -1);

	g_assert_true(!*text || g_str_has_suffix(text, ending));
	for (char **line = lines; *line && line[1]; line++) {
		assert_harmless(*line + (**line == '\t'));
		if (!g_regex_match(regex, *line, 0, NULL))
			g_error("this line is not %s:\n%s", pattern, *line);
	}
}

static inline void assert_text(const char *text)
{
	assert_harmless(text);
}

static inline void assert_json(const char *text)
{
	struct json_tokener *tokener = json_tokener_new();

	assert_harmless(text);
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);

	/* When it is strict, json-c 0.18 takes the bytes of UTF-8 for control characters. */
	g_autofree char *ascii = g_strdup(text);

	for (char *at = ascii; *at; at++)
		if (*at & 0x80)
			*at = '?';

	struct json_object *root = json_tokener_parse_ex(tokener, ascii, (int)strlen(ascii));

	if (!root)
		g_error("this is not JSON:\n%s", text);
	json_object_put(root);
	json_tokener_free(tokener);
}

/* A second number at the end would make it a comparison. */
static inline void assert_folded(const char *text)
{
	assert_lines(text, "\n", "(?!.* [0-9]+ [0-9]+$)[^;]+(;[^;]+)+ [1-9][0-9]*");
}

/* Every record has the header's number of fields, and none is a formula. */
static inline void assert_csv(const char *text)
{
	int commas = 0;

	for (const char *at = text; *at && *at != '\r'; at++)
		commas += *at == ',';

	g_autofree char *record = g_strdup_printf(CSV_FIELD "(?:," CSV_FIELD "){%d}", commas);

	g_assert_cmpint(commas, >, 0);
	assert_lines(text, "\r\n", record);
}

static inline void assert_callgrind(const char *text)
{
	assert_lines(text, "\n",
		     "|# callgrind format|(version|creator|cmd|desc|positions|events|summary): .*"
		     "|(c?ob|fl|cfi|c?fn)=\\(\\d+\\)( \\S.*)?|calls=[1-9]\\d* 0|\\d+ \\d+ \\d+");
}

static inline void assert_dot(const char *text)
{
	assert_lines(text, "\n",
		     "digraph lockprof \\{|\t?\\}|\tsubgraph cluster_\\w+ \\{|"
		     "\t(graph|node|edge|[ni][\\d_]+( -> [ni][\\d_]+)?) "
		     "\\[(\\w+=(" QUOTED "|[\\w.]+)(, |(?=\\])))+\\];");
}

static inline void assert_prometheus(const char *text)
{
	assert_lines(text, "\n",
		     "# (HELP|TYPE) \\w+ .+|\\w+(\\{(\\w+=" QUOTED "(,|(?=\\})))+\\})? [0-9.]+");
}

/* The data is JSON that cannot end its element, or open another. */
static inline void assert_data_element(const char *text)
{
	const char *start = strstr(text, DATA_ELEMENT);

	g_assert_nonnull(start);
	start += strlen(DATA_ELEMENT);

	g_autofree char *data = g_strndup(start, strcspn(start, "<>&"));

	g_assert_true(g_str_has_prefix(start + strlen(data), "</script>\n<script>"));
	assert_json(data);
}

static inline void refuse_foreign_element(G_GNUC_UNUSED GMarkupParseContext *context,
					  const char *name, G_GNUC_UNUSED const char **keys,
					  G_GNUC_UNUSED const char **values, void *scripts,
					  G_GNUC_UNUSED GError **error)
{
	static const char *const ours[] = { "svg",  "title", "style",  "g",
					    "rect", "text",  "script", NULL };

	g_assert_true(g_strv_contains(ours, name));
	*(int *)scripts += !strcmp(name, "script");
}

static inline void assert_svg(const char *text)
{
	static const GMarkupParser parser = { .start_element = refuse_foreign_element };
	int scripts = 0;
	g_autoptr(GMarkupParseContext) context =
		g_markup_parse_context_new(&parser, 0, &scripts, NULL);
	g_autoptr(GError) error = NULL;

	if (g_markup_parse_context_parse(context, text, -1, &error))
		g_markup_parse_context_end_parse(context, &error);
	g_assert_no_error(error);
	g_assert_cmpint(scripts, ==, 2);
	assert_data_element(text);

	/* GLib's parser lets control characters pass, which XML does not. */
	const char *still = strstr(text, "<g id=\"still\">");
	g_autofree char *shapes = g_strndup(still, strstr(still, DATA_ELEMENT) - still);

	assert_harmless(shapes);
}

static inline void assert_pprof_references(const Pprof__Profile *profile)
{
	for (size_t i = 0; i < profile->n_samples; i++) {
		const Pprof__Sample *sample = profile->samples[i];

		g_assert_cmpuint(sample->n_values, ==, profile->n_measures);
		for (size_t l = 0; l < sample->n_location_ids; l++)
			g_assert_cmpuint(sample->location_ids[l] - 1, <, profile->n_locations);
		for (size_t l = 0; l < sample->n_labels; l++)
			g_assert_cmpuint(sample->labels[l]->value_text, <, profile->n_strings);
	}
	for (size_t i = 0; i < profile->n_locations; i++) {
		const Pprof__Location *location = profile->locations[i];

		g_assert_cmpuint(location->module_id, <=, profile->n_modules);
		for (size_t l = 0; l < location->n_lines; l++)
			g_assert_cmpuint(location->lines[l]->function_id - 1, <,
					 profile->n_functions);
	}
	for (size_t i = 0; i < profile->n_functions; i++)
		g_assert_cmpuint(profile->functions[i]->name_text, <, profile->n_strings);
}

static inline void assert_pprof(char *bytes, size_t size_bytes)
{
	static uint8_t plain[MOST_PPROF_BYTES];
	z_stream stream = { (uint8_t *)bytes, size_bytes, .next_out = plain,
			    .avail_out = sizeof(plain) };

	g_assert_cmpint(inflateInit2(&stream, 16 + MAX_WBITS), ==, Z_OK);
	g_assert_cmpint(inflate(&stream, Z_FINISH), ==, Z_STREAM_END);
	inflateEnd(&stream);

	Pprof__Profile *profile = pprof__profile__unpack(NULL, stream.total_out, plain);

	g_assert_true(profile && profile->n_strings && !*profile->strings[0]);
	for (size_t i = 0; i < profile->n_strings; i++)
		assert_harmless(profile->strings[i]);
	assert_pprof_references(profile);
	pprof__profile__free_unpacked(profile, NULL);
}

static const struct checked_format {
	const char *name;
	void (*check)(const char *text); /* NULL for pprof, which is binary */
} checked_formats[] = {
	{ "text", assert_text }, { "json", assert_json },
	{ "csv", assert_csv },	 { "folded", assert_folded },
	{ "svg", assert_svg },	 { "html", assert_data_element },
	{ "pprof", NULL },	 { "callgrind", assert_callgrind },
	{ "dot", assert_dot },	 { "timeline", assert_json },
};

static inline void assert_well_formed_report(const struct checked_format *format,
					     const struct profile *profile,
					     struct view_options view,
					     struct output_options options)
{
	g_autoptr(report_t) report = report_create(profile, &view);
	g_autofree char *text = NULL;
	size_t size_bytes;
	FILE *out = open_memstream(&text, &size_bytes);

	format_by_name(format->name)->write(out, report, &options);
	fclose(out);
	if (format->check)
		format->check(text);
	else
		assert_pprof(text, size_bytes);
}

static inline void assert_well_formed_diff(const struct checked_format *format,
					   const struct profile *before,
					   const struct profile *after,
					   struct output_options options)
{
	g_autoptr(diff_t) diff = diff_create(before, after, &(struct view_options){ 0 });
	g_autofree char *text = NULL;
	size_t size_bytes;
	FILE *out = open_memstream(&text, &size_bytes);

	format_by_name(format->name)->write_diff(out, diff, &options);
	fclose(out);
	format->check(text);
}
