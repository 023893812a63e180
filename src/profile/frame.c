/*
 * Orders stacks by their contents, so that ties in a report do not depend on addresses in memory.
 */
#include "profile/frame.h"

#include <glib.h>

#include "base/arithmetic.h"

const char *const frame_kind_names[FRAME_KIND_COUNT] = { "native", "kernel", "python", "java",
							 "javascript" };

bool frame_is_generated(const struct frame *frame)
{
	return frame_is_managed(frame) || !g_strcmp0(frame->module, FRAME_GENERATED);
}

bool frame_is_of_library(const struct frame *frame)
{
	return frame->module &&
	       (strstr(frame->module, ".so.") || g_str_has_suffix(frame->module, ".so"));
}

static uint32_t flags_of(const struct frame *frame)
{
	return frame->kind << 2 | frame->inlined << 1 | frame->plumbing;
}

static int compare_frames(const struct frame *a, const struct frame *b)
{
	int order = ascending(a->offset, b->offset);

	if (!order)
		order = ascending(a->line, b->line);
	if (!order)
		order = g_strcmp0(a->function, b->function);
	if (!order)
		order = g_strcmp0(a->module, b->module);
	if (!order)
		order = g_strcmp0(a->file, b->file);
	return order ? order : ascending(flags_of(a), flags_of(b));
}

int stack_compare(const struct stack *a, const struct stack *b)
{
	if (a == b || a->depth != b->depth)
		return ascending(a->depth, b->depth);
	for (uint32_t i = 0; i < a->depth; i++)
		if (a->frames[i] != b->frames[i])
			return compare_frames(a->frames[i], b->frames[i]);
	return 0;
}
