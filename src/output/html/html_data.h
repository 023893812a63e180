/* Writes the data of the HTML report, as JSON that is safe inside a script element. */
#pragma once

#include <inttypes.h>
#include <string.h>

#include "analysis/callers.h"
#include "output/escape.h"
#include "output/format.h"

#define ACTIVITY_DEPTH 3

struct writer {
	GString *text;
	const struct report *report;
	const struct output_options *options;
};

/* In all of these, the key is NULL for a member of a list. */
static inline GString *put(struct writer *writer, const char *key)
{
	GString *text = writer->text;

	if (text->len && !strchr("[{", text->str[text->len - 1]))
		g_string_append_c(text, ',');
	if (key)
		g_string_append_printf(text, "\"%s\":", key);
	return text;
}

static inline void begin(struct writer *writer, const char *key, char bracket)
{
	GString *text = put(writer, key);

	g_string_append_c(text, bracket);
}

static inline void end(struct writer *writer, const char *brackets)
{
	g_string_append(writer->text, brackets);
}

static inline void put_string(struct writer *writer, const char *key, const char *value)
{
	escape_append_script(put(writer, key), value);
}

static inline void put_number(struct writer *writer, const char *key, uint64_t value)
{
	g_string_append_printf(put(writer, key), "%" PRIu64, value);
}

static inline void put_callers(struct writer *writer, const char *key, struct callers callers)
{
	g_autofree char *text = callers.count ? callers_join(&callers, ACTIVITY_DEPTH) : NULL;
	const struct frame *own = callers_own_frame(&callers);
	g_autofree char *file = own && own->file ? g_path_get_basename(own->file) : NULL;
	g_autofree char *source =
		file && own->line ? g_strdup_printf("%s:%u", file, own->line) : NULL;

	put_string(writer, key, text);
	put_string(writer, "source", source ? source : file);
}

/* html_holds.c */
void html_put_holds(struct writer *writer);
void html_put_inversions(struct writer *writer);
