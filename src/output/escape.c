/*
 * One loop decodes UTF-8 and copies what is harmless. Each format supplies what replaces the rest.
 */
#include "output/escape.h"

#include <json.h>
#include <stdbool.h>

/*
 * Format characters reorder or hide text, separators end a line for some readers, and XML forbids
 * the last two.
 */
static bool is_harmless(gunichar c)
{
	GUnicodeType type = g_unichar_type(c);

	return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
	       type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR &&
	       c != 0xfffe && c != 0xffff;
}

/* `replace` gets a character, or with `valid` false a byte that is part of none. */
static void append_escaped(GString *out, const char *text,
			   void (*replace)(GString *out, gunichar c, bool valid))
{
	while (*text) {
		if (g_ascii_isprint(*text)) {
			g_string_append_c(out, *text++);
			continue;
		}

		gunichar c = g_utf8_get_char_validated(text, -1);

		if (!g_unichar_validate(c)) {
			replace(out, (unsigned char)*text++, false);
			continue;
		}
		if (is_harmless(c))
			g_string_append_unichar(out, c);
		else
			replace(out, c, true);
		text = g_utf8_next_char(text);
	}
}

static void replace_in_text(GString *out, gunichar c, bool valid)
{
	if (!valid || c < 0x80)
		g_string_append_printf(out, "\\x%02x", c);
	else
		g_string_append_printf(out, "\\u%04x", c);
}

char *escape_text(const char *text)
{
	GString *out = g_string_new(NULL);

	append_escaped(out, text, replace_in_text);
	return g_string_free(out, false);
}

static void replace_in_folded(GString *out, G_GNUC_UNUSED gunichar c, G_GNUC_UNUSED bool valid)
{
	g_string_append_c(out, '?');
}

void escape_append_folded(GString *out, const char *text)
{
	size_t start = out->len;

	append_escaped(out, text, replace_in_folded);
	g_strdelimit(out->str + start, ";", ':');
}

/* Spreadsheets skip white space first, and some take the full-width signs too. */
static bool starts_a_formula(const char *safe)
{
	while (g_unichar_isspace(g_utf8_get_char(safe)))
		safe = g_utf8_next_char(safe);
	return *safe && g_utf8_strchr("=+-@\uff1d\uff0b\uff0d\uff20", -1, g_utf8_get_char(safe));
}

void escape_append_csv(GString *out, const char *text)
{
	g_autofree char *safe = escape_text(text);

	g_string_append(out, starts_a_formula(safe) ? "\"'" : "\"");
	for (const char *at = safe; *at; at++) {
		if (*at == '"')
			g_string_append_c(out, '"');
		g_string_append_c(out, *at);
	}
	g_string_append_c(out, '"');
}

static void replace_in_json(GString *out, gunichar c, bool valid)
{
	if (!valid)
		g_string_append(out, "\\ufffd");
	else if (c > 0xffff)
		g_string_append_printf(out, "\\u%04x\\u%04x", 0xd800 + ((c - 0x10000) >> 10),
				       0xdc00 + (c & 0x3ff));
	else
		g_string_append_printf(out, "\\u%04x", c);
}

void escape_append_json(GString *out, const char *text)
{
	struct json_object *string = text ? json_object_new_string(text) : NULL;

	/* json-c passes every byte above 0x7e through, and JSON is read on terminals too. */
	append_escaped(out, json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE),
		       replace_in_json);
	json_object_put(string);
}

void escape_append_markup(GString *out, const char *text)
{
	g_autofree char *safe = escape_text(text);
	g_autofree char *markup = g_markup_escape_text(safe, -1);

	g_string_append(out, markup);
}

void escape_append_script(GString *out, const char *text)
{
	g_autofree char *safe = text ? escape_text(text) : NULL;
	g_autoptr(GString) json = g_string_new(NULL);

	escape_append_json(json, safe);
	for (const char *at = json->str; *at; at++)
		if (*at == '<' || *at == '>' || *at == '&')
			replace_in_json(out, (unsigned char)*at, true);
		else
			g_string_append_c(out, *at);
}
