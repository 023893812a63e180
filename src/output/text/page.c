/*
 * A page tracks its column in terminal cells, counted after escaping. Spaces are held back until
 * text follows them, so no line ends in white space.
 */
#include "output/text/page.h"

#include <string.h>

#include "output/escape.h"

#define WIDTH_WITHOUT_TERMINAL 100
#define LEAST_WIDTH 60
#define ELLIPSIS ".."
#define ELLIPSIS_COLUMNS 2

static const char *const style_codes[] = {
	[STYLE_STRONG] = "1",	[STYLE_FAINT] = "2",	[STYLE_LOCK] = "1;36",
	[STYLE_FINDING] = "33", [STYLE_ALARM] = "1;31",
};

struct page page_start(FILE *out, const struct output_options *options)
{
	return (struct page){
		.out = out,
		.options = options,
		.width = options->width ? MAX(options->width, LEAST_WIDTH) : WIDTH_WITHOUT_TERMINAL,
		.clip = options->width && !options->verbose,
	};
}

static int character_columns(const char *at)
{
	gunichar c = g_utf8_get_char(at);

	return g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
}

static int columns_of(const char *safe)
{
	int columns = 0;

	for (; *safe; safe = g_utf8_next_char(safe))
		columns += character_columns(safe);
	return columns;
}

int page_measure(const char *text)
{
	g_autofree char *safe = escape_text(text);

	return columns_of(safe);
}

/* The end of the longest beginning that fits. */
static const char *skip_columns(const char *safe, int columns)
{
	while (*safe && (columns -= character_columns(safe)) >= 0)
		safe = g_utf8_next_char(safe);
	return safe;
}

static void emit(struct page *page, enum style style, const char *safe)
{
	if (!*safe)
		return;
	if (page->options->shows_offsets && strstr(safe, "+0x"))
		*page->options->shows_offsets = true;
	fprintf(page->out, "%*s", page->pending_spaces, "");
	page->pending_spaces = 0;
	if (page->options->color && style != STYLE_PLAIN)
		fprintf(page->out, "\033[%sm%s\033[0m", style_codes[style], safe);
	else
		fputs(safe, page->out);
	page->column += columns_of(safe);
}

void page_put_within(struct page *page, enum style style, int columns, const char *text)
{
	g_autofree char *safe = escape_text(text);
	int whole = columns_of(safe);

	columns = MIN(columns, page->width - page->column);
	if (!page->clip || whole <= columns) {
		emit(page, style, safe);
		return;
	}
	if (columns < ELLIPSIS_COLUMNS)
		return;

	/* A qualified name says most at its end. */
	int kept = columns - ELLIPSIS_COLUMNS, head = kept / 3;
	const char *tail = skip_columns(safe, whole - (kept - head));

	if (columns_of(tail) > kept - head)
		tail = g_utf8_next_char(tail);

	g_autofree char *cut = g_strdup_printf("%.*s" ELLIPSIS "%s",
					       (int)(skip_columns(safe, head) - safe), safe, tail);

	emit(page, style, cut);
}

void page_put(struct page *page, enum style style, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	page_put_within(page, style, page->width, text);
}

/* The last space that fits, but not one between a number and its unit; NULL if there is none. */
static const char *find_break(const char *start, const char *limit)
{
	for (const char *at = limit; at > start; at--)
		if (*at == ' ' && !g_ascii_isdigit(at[-1]))
			return at;
	return NULL;
}

void page_wrap(struct page *page, enum style style, int indent, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autofree char *safe = escape_text(text);

	page_tab(page, indent);
	for (const char *at = safe;;) {
		const char *limit = skip_columns(at, page->width - page->column);
		const char *end = *limit ? find_break(at, limit) : limit;

		if (!end && page->column > indent)
			end = at;
		else if (!end)
			end = page->clip ? limit : strchrnul(limit, ' ');

		g_autofree char *line = g_strndup(at, end - at);

		emit(page, style, g_strchomp(line));
		at = end + strspn(end, " ");
		if (!*at)
			return;
		page_end_line(page);
		page_tab(page, indent);
	}
}

void page_paragraph(struct page *page, enum style style, int indent, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	page_wrap(page, style, indent, "%s", text);
	page_end_line(page);
}

void page_line(struct page *page, enum style style, int column, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	page_tab(page, column);
	page_put_within(page, style, page->width, text);
	page_end_line(page);
}

void page_tab(struct page *page, int column)
{
	if (column > page->column) {
		page->pending_spaces += column - page->column;
		page->column = column;
	}
}

void page_end_line(struct page *page)
{
	fputc('\n', page->out);
	page->column = page->pending_spaces = 0;
}
