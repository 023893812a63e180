/*
 * Each line is tidied, split into a stack and a count, and added to a tree. A second tree reads the
 * lines as having two counts, and is dropped at the first line that has only one.
 */
#include "flame/reader.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "flame/lines.h"

/* Far above any profile, and low enough that no sum overflows. */
#define LIMIT_COUNT 1e30
#define QUOTED_BYTES 40
#define BLANKS " \t"
/* A sample's header with its timestamp, or one of its frames. */
#define PERF_SCRIPT_LINE " [0-9]+\\.[0-9]{6,9}: |^[0-9a-f]{4,16} .* \\(.*\\)$"

struct reader {
	struct lines *lines;
	const char *title;
	struct flame_tree *tree;
	struct flame_tree *comparison; /* NULL from the first line with only one count */
	uint64_t stack_count;
	uint64_t doubtful_comment; /* the first that could be a stack; or 0 */
};

/*
 * Undoes what copying leaves: a web page's no-break spaces, and the colours of grep or a terminal.
 */
static char *tidy(char *line)
{
	char *out = strpbrk(line, "\033\xc2");

	for (const char *in = out; in && *in;) {
		const char *end = in[0] == '\033' && in[1] == '['
					  ? in + 2 + strspn(in + 2, "0123456789;")
					  : "";

		if (*end == 'm' || *end == 'K') {
			in = end + 1;
		} else if (in[0] == '\xc2' && in[1] == '\xa0') {
			*out++ = ' ';
			in += 2;
		} else {
			*out++ = *in++;
		}
	}
	if (out)
		*out = '\0';
	return g_strstrip(line);
}

static char *last_word(char *line)
{
	char *word = line + strlen(line);

	while (word > line && !strchr(BLANKS, word[-1]))
		word--;
	return word;
}

/* Decimal only: an address is a frame. */
static bool parse_count(const char *word, double *count)
{
	char *end;

	if (*word == '-' || word[strspn(word, "0123456789.eE+-")])
		return false;
	*count = g_ascii_strtod(word, &end);
	return end > word && !*end && *count <= LIMIT_COUNT;
}

static bool refuse_line(const struct reader *reader, char *line, GError **error)
{
	uint64_t number = lines_number(reader->lines);
	const char *word = last_word(line);

	if (g_regex_match_simple(PERF_SCRIPT_LINE, line, G_REGEX_RAW, 0))
		return fail(
			error,
			"%s is perf script output (line %" PRIu64 "), not folded text; "
			"fold it with stackcollapse-perf.pl or perf script report stackcollapse",
			reader->title, number);
	if (word > line && strpbrk(word, "0123456789") && !word[strspn(word, "0123456789.,'_eE+-")])
		return fail(error,
			    "line %" PRIu64 " of %s has the bad count '%.*s'; "
			    "give a number from 0 to %g, as in 1234 or 0.5",
			    number, reader->title, QUOTED_BYTES, word, LIMIT_COUNT);
	if (!reader->stack_count)
		return fail(error,
			    "%s is not folded text: line %" PRIu64 " has no count; "
			    "lines must read like 'main;parse;read 12', or begin with #",
			    reader->title, number);
	return fail(error,
		    "line %" PRIu64 " of %s has no count after '%s%s'; "
		    "add one, or put # before the line",
		    number, reader->title, strlen(line) > QUOTED_BYTES ? "..." : "",
		    line + (strlen(line) > QUOTED_BYTES ? strlen(line) - QUOTED_BYTES : 0));
}

static bool check_depth(const struct reader *reader, const char *stack, GError **error)
{
	uint32_t depth = 1;

	for (; (stack = strchr(stack, ';')); stack++)
		if (++depth > READER_LIMIT_DEPTH)
			return fail(error,
				    "line %" PRIu64 " of %s is deeper than the limit of %d frames; "
				    "collapse its recursion",
				    lines_number(reader->lines), reader->title, READER_LIMIT_DEPTH);
	return true;
}

static void add(struct flame_tree *tree, char *stack, struct flame_amount amount)
{
	char unknown[] = "[unknown]";

	flame_tree_add(tree, stack[strspn(stack, ";" BLANKS)] ? stack : unknown, FLAME_BY_CODE,
		       amount);
}

/* A name can end in a number too, so only the whole file tells which reading is right. */
static void add_to_comparison(struct reader *reader, const char *rest, double after)
{
	g_autofree char *stack = g_strchomp(g_strdup(rest));
	char *word = last_word(stack);
	struct flame_amount amount = { .value = after };

	if (word == stack || !parse_count(word, &amount.before)) {
		g_clear_pointer(&reader->comparison, flame_tree_destroy);
		return;
	}
	*word = '\0';
	add(reader->comparison, stack, amount);
}

static void note_comment(struct reader *reader, char *line)
{
	double count;

	if (!reader->doubtful_comment && !g_ascii_isspace(line[1]) && strchr(line, ';') &&
	    parse_count(last_word(line), &count))
		reader->doubtful_comment = lines_number(reader->lines);
}

static bool take_line(struct reader *reader, char *line, GError **error)
{
	char *word = last_word(tidy(line));
	struct flame_amount amount = { 0 };

	if (*line == '#')
		note_comment(reader, line);
	if (!*line || *line == '#')
		return true;
	if (!parse_count(word, &amount.value))
		return refuse_line(reader, line, error);
	*word = '\0';
	if (!check_depth(reader, line, error))
		return false;
	if (reader->comparison)
		add_to_comparison(reader, line, amount.value);
	add(reader->tree, line, amount);
	reader->stack_count++;
	return true;
}

static bool take_lines(struct reader *reader, GError **error)
{
	for (char *line; (line = lines_next(reader->lines, error));)
		if (!take_line(reader, line, error))
			return false;
	if (*error)
		return false;
	if (!reader->stack_count)
		return fail(error,
			    "%s is %s, not folded text; check that the profiler wrote any stacks",
			    reader->title,
			    lines_number(reader->lines) ? "only blank lines and comments"
							: "empty");
	if (reader->comparison) {
		flame_tree_destroy(reader->tree);
		reader->tree = g_steal_pointer(&reader->comparison);
	}
	return flame_width(reader->tree->total) > 0 ||
	       fail(error,
		    "every count in %s is 0, so there is nothing to draw; profile for longer",
		    reader->title);
}

struct flame_tree *flame_read_folded(int fd, const char *title, char **warning, GError **error)
{
	g_autoptr(lines_t) lines = lines_create(fd, title);
	struct reader reader = { .lines = lines,
				 .title = title,
				 .tree = flame_tree_create(false),
				 .comparison = flame_tree_create(true) };

	if (!take_lines(&reader, error))
		g_clear_pointer(&reader.tree, flame_tree_destroy);
	else if (reader.doubtful_comment)
		*warning =
			g_strdup_printf("Line %" PRIu64 " of %s looks like a stack, but lines "
					"that begin with # are left out; to draw it, remove the #.",
					reader.doubtful_comment, title);
	g_clear_pointer(&reader.comparison, flame_tree_destroy);
	return reader.tree;
}
