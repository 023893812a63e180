/* What `top` shows, and how keys change that. It does no I/O. */
#pragma once

#include "output/format.h"
#include "top/screen.h"
#include "top/timeline.h"

enum pane {
	PANE_LIST,
	PANE_LOCK,
	PANE_WORST,
	PANE_HELP
};

struct view {
	struct view_options options;
	struct output_options output;
	bool unicode;
	bool one_process; /* until a second one waits */
	uint32_t pid;	  /* that one */

	struct snapshot *snapshot; /* NULL until the first slice */
	struct report *report;	   /* of the snapshot; likewise */
	GPtrArray *rows;	   /* of struct report_lock: those that match the filter */

	enum pane pane;
	bool totals; /* else the latest slices, per second */
	bool paused;
	bool typing; /* into the filter */
	GString *filter;
	char *chosen_key; /* the lock that the cursor follows; NULL: it stays on the first row */
	int cursor;
	int first_row;	/* of the list */
	int first_line; /* of the other panes */
	int page_lines; /* as last drawn */
	char *notice;	/* in place of the keys, until the next key; or NULL */
};

enum action {
	ACTION_NONE,
	ACTION_RESUME,
	ACTION_RESET,
	ACTION_SAVE,
	ACTION_QUIT
};

void view_start(struct view *view, const struct view_options *options);
void view_clear(struct view *view);
/* Takes the snapshot, which may be NULL. */
void view_show(struct view *view, struct snapshot *snapshot);
void view_notify(struct view *view, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Returns what is left for the caller to do. */
enum action view_press(struct view *view, gunichar key);
/* The lock that was chosen, or NULL if it is not among the rows. */
const struct report_lock *view_chosen(const struct view *view);
