/*
 * Reads chunks through zlib, converts them to UTF-8 if the first bytes show another encoding, and
 * splits them at CR or LF. A NUL byte marks the file as binary.
 */
#include "flame/lines.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "base/error.h"

#define CHUNK_BYTES 65536
#define UTF8_BOM "\xef\xbb\xbf"

struct lines {
	gzFile file; /* zlib passes what is not compressed through */
	const char *title;
	bool has_begun;
	const char *encoding; /* NULL unless it needs converting */
	GString *raw;	      /* read, but not yet converted */
	GString *text;
	size_t next; /* in `text` */
	bool after_cr;
	GString *line;
	uint64_t number;
};

struct lines *lines_create(int fd, const char *title)
{
	struct lines *lines = g_new(struct lines, 1);

	*lines = (struct lines){ .file = gzdopen(fd, "rb"),
				 .title = title,
				 .raw = g_string_new(NULL),
				 .text = g_string_new(NULL),
				 .line = g_string_new(NULL) };
	return lines;
}

void lines_destroy(struct lines *lines)
{
	gzclose(lines->file);
	g_string_free(lines->raw, true);
	g_string_free(lines->text, true);
	g_string_free(lines->line, true);
	g_free(lines);
}

uint64_t lines_number(const struct lines *lines)
{
	return lines->number;
}

/* Without a BOM, UTF-16 shows by the zero byte in each ASCII character. */
static const char *detect_encoding(const GString *raw)
{
	const char *at = raw->str;

	if (raw->len < 4)
		return NULL;
	if (!memcmp(at, "\xff\xfe\0\0", 4))
		return "UTF-32LE";
	if (!memcmp(at, "\xff\xfe", 2) || (at[0] && !at[1] && at[2] && !at[3]))
		return "UTF-16LE";
	if (!memcmp(at, "\xfe\xff", 2) || (!at[0] && at[1] && !at[2] && at[3]))
		return "UTF-16BE";
	return NULL;
}

static bool refuse_binary(const struct lines *lines, GError **error)
{
	const char *start = lines->number ? "" : lines->text->str;

	if (g_str_has_prefix(start, "SQLite format"))
		return fail(
			error,
			"%s is not folded text; if it is a recording, use lockprof report --svg",
			lines->title);
	if (g_str_has_prefix(start, "PERFILE"))
		return fail(error,
			    "%s is perf's own data, not folded text; fold it with "
			    "perf script report stackcollapse",
			    lines->title);
	return fail(error,
		    "%s is binary from line %" PRIu64 " on, not folded text; "
		    "of packed files, only gzip is read",
		    lines->title, lines->number + 1);
}

/* A character that the chunk cuts in two stays in `raw`. */
static bool convert(struct lines *lines, bool at_end, GError **error)
{
	gsize used = lines->raw->len, length = used;
	g_autofree char *converted = lines->encoding
					     ? g_convert(lines->raw->str, used, "UTF-8",
							 lines->encoding, &used, &length, NULL)
					     : NULL;

	if (lines->encoding && (!converted || (at_end && used < lines->raw->len)))
		return fail(error, "%s begins as %s but does not stay so; save it as UTF-8",
			    lines->title, lines->encoding);
	g_string_append_len(lines->text, converted ? converted : lines->raw->str, length);
	g_string_erase(lines->raw, 0, used);
	return true;
}

/* Replaces `text`, which is empty at the end of the file. */
static bool refill(struct lines *lines, GError **error)
{
	size_t kept = lines->raw->len;
	int status;

	g_string_truncate(lines->text, 0);
	lines->next = 0;
	g_string_set_size(lines->raw, kept + CHUNK_BYTES);

	int count = gzread(lines->file, lines->raw->str + kept, CHUNK_BYTES);

	gzerror(lines->file, &status);
	if (status == Z_ERRNO)
		return fail(error, "cannot read %s: %s", lines->title, g_strerror(errno));
	if (count < 0 || status != Z_OK)
		return fail(error, "%s is a gzip file that is damaged or cut short; copy it again",
			    lines->title);
	g_string_truncate(lines->raw, kept + count);
	if (!lines->has_begun)
		lines->encoding = detect_encoding(lines->raw);
	lines->has_begun = true;
	return convert(lines, count < CHUNK_BYTES, error);
}

/* Moves text to the line. `ended` tells whether that reached the line's end. */
static bool extend_line(struct lines *lines, bool *ended, GError **error)
{
	if (lines->after_cr && lines->text->str[lines->next] == '\n')
		lines->next++;

	const char *start = lines->text->str + lines->next;
	size_t length = strcspn(start, "\r\n");

	lines->next += length;
	*ended = lines->next < lines->text->len;
	lines->after_cr = start[length] == '\r';
	if (*ended && !start[length])
		return refuse_binary(lines, error);
	if (lines->line->len + length > LINES_LIMIT_MIB << 20)
		return fail(error,
			    "line %" PRIu64 " of %s is longer than the limit of %d MiB; "
			    "folded text has one stack to a line",
			    lines->number + 1, lines->title, LINES_LIMIT_MIB);
	g_string_append_len(lines->line, start, length);
	lines->next += *ended;
	return true;
}

char *lines_next(struct lines *lines, GError **error)
{
	g_string_truncate(lines->line, 0);
	for (bool ended = false; !ended;) {
		if (lines->next == lines->text->len && !refill(lines, error))
			return NULL;
		if (!lines->text->len && !lines->line->len)
			return NULL;
		if (!lines->text->len)
			break;
		if (!extend_line(lines, &ended, error))
			return NULL;
	}
	lines->number++;

	char *line = lines->line->str;

	/* On any line, since files get joined. */
	while (!strncmp(line, UTF8_BOM, strlen(UTF8_BOM)))
		line += strlen(UTF8_BOM);
	return line;
}
