/* Redraws one line on standard error, cut to the terminal's width. */
#include "cli/progress.h"

#include <glib.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "analysis/quantity.h"
#include "output/escape.h"

#define ERASE_LINE "\033[K"

void progress_show(const struct progress *progress)
{
	g_autoptr(GString) line = g_string_new(NULL);
	g_autofree char *target = escape_text(progress->target);
	struct winsize size = { 0 };

	g_string_printf(line, "tracing %s: %.1f s", target, (double)progress->elapsed_ns / 1e9);
	if (progress->duration_ns)
		g_string_append_printf(line, " of %s", quantity_time(progress->duration_ns).text);
	g_string_append_printf(line, ", %s event%s; Ctrl-C to stop",
			       quantity_count(progress->events).text, plural(progress->events));
	/* A line that wraps cannot be overwritten. No character is wider than its bytes. */
	if (!ioctl(STDERR_FILENO, TIOCGWINSZ, &size) && size.ws_col && line->len >= size.ws_col)
		g_string_truncate(line, g_utf8_find_prev_char(line->str, line->str + size.ws_col) -
						line->str);
	/* The cursor goes back, so that whatever the COMMAND prints starts a clean line. */
	fprintf(stderr, "%s" ERASE_LINE "\r", line->str);
}

void progress_erase(void)
{
	fputs("\r" ERASE_LINE, stderr);
}
