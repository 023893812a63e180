/* Stacks in the text report: on one line, or a frame to a line. */
#include <string.h>

#include "output/text/text.h"
#include "profile/names.h"

#define BRIEF_DEPTH 8
#define NAME_COLUMNS_LIMIT 44

char *text_source(const struct page *page, const char *file, uint32_t line)
{
	if (!file)
		return NULL;

	const char *slash = strrchr(file, '/');

	if (slash && !page->options->verbose)
		file = slash + 1;
	return line ? g_strdup_printf("%s:%u", file, line) : g_strdup(file);
}

char *text_stack_key(const struct page *page, const struct stack *stack,
		     const struct callers *callers)
{
	const struct frame *own = callers_own_frame(callers);
	g_autofree char *source = own ? text_source(page, own->file, own->line) : NULL;
	int room = page->width - TEXT_COLUMN -
		   (source ? page_measure(source) + (int)strlen(" ()") : 0);
	g_autofree char *names = callers_join(callers, CALLERS_LIMIT);
	GString *key = g_string_new(names);

	/* Rows that differ only in callers for which the line has no room would read the same. */
	for (uint32_t count = callers->count; !page->options->verbose && count > 1; count--) {
		if (callers->frames[count - 1] == own || page_measure(key->str) <= room)
			break;
		g_free(names);
		names = callers_join(callers, count - 1);
		g_string_assign(key, names);
	}
	g_string_append_printf(key, "\n%u", own ? own->line : 0);
	for (uint32_t i = 0; page->options->verbose && i < stack->depth; i++) {
		g_autofree char *name = name_of_frame(stack->frames[i], false);

		g_string_append_printf(key, "\n%s:%u", name, stack->frames[i]->line);
	}
	return g_string_free(key, false);
}

void text_callers(struct page *page, const struct callers *callers, int reserve)
{
	const struct frame *own = callers_own_frame(callers);

	if (!callers->count)
		page_put(page, STYLE_FAINT, "(no stack)");
	for (uint32_t i = 0; i < callers->count; i++) {
		const struct frame *frame = callers->frames[i];
		g_autofree char *name = name_of_frame(frame, true);
		g_autofree char *source =
			frame == own ? text_source(page, frame->file, frame->line) : NULL;
		int needed = frame == own ? MIN(page_measure(name), 12) : page_measure(name);

		if (i && !page_fits(page, (int)strlen(" < ") + needed + reserve) &&
		    (page->clip || frame != own))
			return;
		if (i)
			page_put(page, STYLE_FAINT, " < ");
		page_put_within(page, frame == own ? STYLE_STRONG : STYLE_PLAIN,
				page->width - page->column - reserve, name);
		if (source &&
		    (!page->clip ||
		     page_fits(page, page_measure(source) + (int)strlen(" ()") + reserve)))
			page_put(page, STYLE_FAINT, " (%s)", source);
	}
}

static GPtrArray *choose_frames(const struct stack *stack, bool all)
{
	GPtrArray *frames = g_ptr_array_new();
	uint32_t first = 0;

	while (first < stack->depth &&
	       (stack->frames[first]->plumbing || stack->frames[first]->kind == FRAME_KERNEL))
		first++;
	all |= first == stack->depth;
	for (uint32_t i = 0; i < stack->depth; i++)
		if (all || i + 1 == first || !stack->frames[i]->plumbing ||
		    !g_strcmp0(stack->frames[i]->function, FRAME_SIGNAL))
			g_ptr_array_add(frames, (void *)stack->frames[i]);
	return frames;
}

static void put_frame(struct page *page, const struct frame *frame, const char *name, int column)
{
	g_autofree char *source = text_source(page, frame->file, frame->line);
	const char *where = source ? source : frame->function ? frame->module : NULL;

	page_put(page, frame->plumbing ? STYLE_FAINT : STYLE_PLAIN, "%s", name);
	page_tab(page, MAX(column, page->column + 2));
	if (where)
		page_put(page, STYLE_FAINT, "%s%s", where, frame->inlined ? " (inlined)" : "");
	page_end_line(page);
}

void text_stack(struct page *page, const struct stack *stack, int indent)
{
	bool verbose = page->options->verbose;
	g_autoptr(GPtrArray) frames = choose_frames(stack, verbose);
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	guint shown = verbose ? frames->len : MIN(frames->len, BRIEF_DEPTH);
	int widest = 0;

	for (guint i = 0; i < shown; i++) {
		g_ptr_array_add(names, name_of_frame(frames->pdata[i], true));
		widest = MAX(widest, page_measure(names->pdata[i]));
	}
	for (guint i = 0; i < shown; i++) {
		page_tab(page, indent);
		put_frame(page, frames->pdata[i], names->pdata[i],
			  indent + MIN(widest, NAME_COLUMNS_LIMIT) + 2);
	}
	if (shown < frames->len) {
		page_line(page, STYLE_FAINT, indent, "and %u more; -v shows all",
			  frames->len - shown);
	}
}
