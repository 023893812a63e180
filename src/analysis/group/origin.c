#include "analysis/group/origin.h"

#include "analysis/group/callers.h"

static const struct frame *known(const struct frame *frame)
{
	return frame && g_strcmp0(frame->function, FRAME_TRUNCATED) ? frame : NULL;
}

const struct frame *origin_of_wait(const struct stack *stack, enum layer layer)
{
	return known(callers_of_lock(stack, layer).frames[0]);
}

const struct frame *origin_of_time(const struct stack *stack, bool on_cpu)
{
	return on_cpu && stack->depth ? known(stack->frames[0]) : origin_of_wait(stack, LAYER_USER);
}
