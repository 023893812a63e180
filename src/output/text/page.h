/* Lines of text for a terminal. All that goes through here is escaped, and fitted to its width. */
#pragma once

#include "output/format.h"

enum style {
	STYLE_PLAIN,
	STYLE_STRONG,
	STYLE_FAINT,
	STYLE_LOCK,
	STYLE_FINDING,
	STYLE_ALARM
};

struct page {
	FILE *out;
	const struct output_options *options;
	int width;
	bool clip; /* else a long name makes a long line */
	int column;
	int pending_spaces; /* counted in `column`, and written only if text follows */
};

struct page page_start(FILE *out, const struct output_options *options);

/* The columns that a text takes, once escaped. */
int page_measure(const char *text);
static inline bool page_fits(const struct page *page, int columns)
{
	return page->column + columns <= page->width;
}

/* What is too long for the line loses its middle. */
void page_put(struct page *page, enum style style, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* The same, in at most `columns`. */
void page_put_within(struct page *page, enum style style, int columns, const char *text);
/* Goes on in further lines that begin at `indent`. */
void page_wrap(struct page *page, enum style style, int indent, const char *format, ...)
	G_GNUC_PRINTF(4, 5);
/* Like page_wrap(), and then ends the line. */
void page_paragraph(struct page *page, enum style style, int indent, const char *format, ...)
	G_GNUC_PRINTF(4, 5);
/* Moves right to `column`, writes as page_put() does, and ends the line. */
void page_line(struct page *page, enum style style, int column, const char *format, ...)
	G_GNUC_PRINTF(4, 5);
/* Moves right to a column, unless already past it. */
void page_tab(struct page *page, int column);
void page_end_line(struct page *page);
