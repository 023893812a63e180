/*
 * A key changes the view's state and, if it changes the ranking, makes a new report from the
 * snapshot. The cursor follows a lock's key, so it stays on that lock as the rows move.
 */
#include "top/view.h"

#include <string.h>

#include "top/ranking.h"

#define FILTER_BYTES 200
#define WORST_WAITS 20
/* Past any end, and far from overflow. */
#define FAR (INT_MAX / 4)

void view_start(struct view *view, const struct view_options *options)
{
	*view = (struct view){ .options = *options,
			       .rows = g_ptr_array_new(),
			       .filter = g_string_new(NULL) };
	view->options.top = 0;
	view->options.worst = options->worst ? options->worst : WORST_WAITS;
	view->options.merges_families = true;
}

void view_clear(struct view *view)
{
	view_show(view, NULL);
	g_ptr_array_unref(view->rows);
	g_string_free(view->filter, true);
	g_free(view->chosen_key);
	g_free(view->notice);
}

static bool matches(const struct report_lock *entry, const char *filter)
{
	bool excludes = *filter == '!';

	if (!filter[excludes])
		return true;

	g_autofree char *type = ranking_type(entry), *process = ranking_process(entry);

	return excludes != (strcasestr(entry->lock->info.name, filter + excludes) ||
			    strcasestr(type, filter + excludes) ||
			    strcasestr(process, filter + excludes));
}

static void list_rows(struct view *view)
{
	g_ptr_array_set_size(view->rows, 0);
	for (guint i = 0; view->report && i < view->report->locks->len; i++) {
		struct report_lock *entry = view->report->locks->pdata[i];

		if (!matches(entry, view->filter->str))
			continue;
		if (!g_strcmp0(entry->lock->info.key, view->chosen_key))
			view->cursor = (int)view->rows->len;
		g_ptr_array_add(view->rows, entry);
	}
	view->cursor = view->chosen_key ? MAX(MIN(view->cursor, (int)view->rows->len - 1), 0) : 0;
}

static void notice_processes(struct view *view)
{
	for (guint i = 0; view->report && i < view->report->locks->len; i++) {
		const struct report_lock *entry = view->report->locks->pdata[i];
		uint32_t pid = entry->lock->info.pid;

		if (!view->pid)
			view->pid = pid;
		if ((pid && pid != view->pid) ||
		    (entry->family && entry->family->process_count > 1))
			view->one_process = false;
	}
}

static void rank(struct view *view)
{
	const struct snapshot *snapshot = view->snapshot;

	g_clear_pointer(&view->report, report_destroy);
	if (snapshot)
		view->report = report_create(view->totals ? snapshot->total : snapshot->recent,
					     &view->options);
	notice_processes(view);
	list_rows(view);
}

void view_show(struct view *view, struct snapshot *snapshot)
{
	g_clear_pointer(&view->report, report_destroy);
	g_clear_pointer(&view->snapshot, snapshot_destroy);
	view->snapshot = snapshot;
	rank(view);
}

void view_notify(struct view *view, const char *format, ...)
{
	va_list arguments;

	g_free(view->notice);
	va_start(arguments, format);
	view->notice = g_strdup_vprintf(format, arguments);
	va_end(arguments);
}

const struct report_lock *view_chosen(const struct view *view)
{
	const struct report_lock *entry = view->rows->len ? view->rows->pdata[view->cursor] : NULL;

	return entry && !g_strcmp0(entry->lock->info.key, view->chosen_key) ? entry : NULL;
}

static void choose(struct view *view, int row)
{
	if (!view->rows->len)
		return;
	view->cursor = CLAMP(row, 0, (int)view->rows->len - 1);

	const struct report_lock *entry = view->rows->pdata[view->cursor];

	g_free(view->chosen_key);
	view->chosen_key = g_strdup(entry->lock->info.key);
}

static void type_filter(struct view *view, gunichar key)
{
	GString *filter = view->filter;

	if (key == PRESS_ENTER || key == PRESS_ESCAPE)
		view->typing = false;
	if (key == PRESS_ESCAPE)
		g_string_truncate(filter, 0);
	else if (key == PRESS_ERASE && filter->len)
		g_string_truncate(filter,
				  g_utf8_prev_char(filter->str + filter->len) - filter->str);
	else if (key < PRESS_UP && g_unichar_isprint(key) && filter->len < FILTER_BYTES)
		g_string_append_unichar(filter, key);
	list_rows(view);
}

static int step_of(const struct view *view, gunichar key)
{
	switch (key) {
	case PRESS_UP:
	case 'k':
		return -1;
	case PRESS_DOWN:
	case 'j':
		return 1;
	case PRESS_PAGE_UP:
		return -view->page_lines;
	case PRESS_PAGE_DOWN:
		return view->page_lines;
	case PRESS_HOME:
	case 'g':
		return -FAR;
	case PRESS_END:
	case 'G':
		return FAR;
	default:
		return 0;
	}
}

/* Drawing keeps `first_line` within its pane. */
static void move(struct view *view, int step)
{
	if (view->pane != PANE_LIST) {
		view->first_line = CLAMP(view->first_line + step, 0, FAR);
		return;
	}
	choose(view, view->cursor + step);
	if (!view->cursor)
		g_clear_pointer(&view->chosen_key, g_free);
}

static void open_pane(struct view *view, enum pane pane)
{
	view->pane = pane;
	view->first_line = 0;
	if (pane == PANE_LOCK)
		choose(view, view->cursor);
	if (pane == PANE_LIST)
		move(view, 0);
}

static void navigate(struct view *view, gunichar key)
{
	bool in_list = view->pane == PANE_LIST;

	if (key == '?' || key == 'h') {
		open_pane(view, view->pane == PANE_HELP ? PANE_LIST : PANE_HELP);
	} else if (key == 'l') {
		open_pane(view, view->pane == PANE_WORST ? PANE_LIST : PANE_WORST);
	} else if (key == '/') {
		open_pane(view, PANE_LIST);
		view->typing = true;
	} else if (in_list && view->rows->len && (key == PRESS_ENTER || key == PRESS_RIGHT)) {
		open_pane(view, PANE_LOCK);
	} else if (in_list && key == PRESS_ESCAPE) {
		type_filter(view, key);
	} else if (key == PRESS_ESCAPE || key == PRESS_LEFT || key == PRESS_ENTER) {
		open_pane(view, PANE_LIST);
	} else if (step_of(view, key)) {
		move(view, step_of(view, key));
	}
}

enum action view_press(struct view *view, gunichar key)
{
	g_clear_pointer(&view->notice, g_free);
	if (view->typing) {
		type_filter(view, key);
		return ACTION_NONE;
	}
	switch (key) {
	case 'q':
		return ACTION_QUIT;
	case 'w':
		return ACTION_SAVE;
	case 'r':
		view->paused = false;
		return ACTION_RESET;
	case 'p':
	case ' ':
		view->paused = !view->paused;
		return view->paused ? ACTION_NONE : ACTION_RESUME;
	case 'v':
		view->output.verbose = !view->output.verbose;
		return ACTION_NONE;
	case 's':
	case 'S':
		view->options.sort = (view->options.sort + (key == 's' ? 1 : SORT_KEY_COUNT - 1)) %
				     SORT_KEY_COUNT;
		break;
	case 't':
		view->totals = !view->totals;
		break;
	case 'f':
		view->options.merges_families = !view->options.merges_families;
		break;
	case 'i':
		view->options.idle = !view->options.idle;
		break;
	default:
		navigate(view, key);
		return ACTION_NONE;
	}
	view->first_row = 0;
	rank(view);
	return ACTION_NONE;
}
