/*
 * A sentence for the user about the trace itself, with its remedy. Some warnings report a gap in
 * coverage, which keeps a verdict or a gate from giving an all-clear. Code tells those by their
 * `gap`, and never by their wording.
 */
#pragma once

#include <glib.h>

enum gap {
	GAP_NONE,
	GAP_UNSEEN,   /* the target has locks whose waits lockprof cannot see */
	GAP_UNPROBED, /* waits are seen, but some of what only probes would show is not */
	GAP_UNNAMED,  /* some frames have only an offset */
	GAP_COUNT
};

struct warning {
	enum gap gap;
	const char *text; /* whole, as it is shown: it begins with its gap's title */
};

/* A recording keeps only a warning's text, and its reader goes by these. So they cannot change. */
extern const char *const gap_titles[GAP_COUNT];

/* Returns the gap's title followed by the formatted text. The caller frees it. */
char *warning_format(enum gap gap, const char *format, va_list arguments) G_GNUC_PRINTF(2, 0);

/* `warnings` is an array of struct warning. */
static inline const struct warning *warning_at(const GArray *warnings, guint index)
{
	return &g_array_index(warnings, struct warning, index);
}
