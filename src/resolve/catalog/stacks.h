/* Names the frames of raw stacks. That is slow, so it is left until a stack is needed. */
#pragma once

#include "resolve/catalog/catalog.h"
#include "symbols/kernel.h"

/*
 * Fills in the stack's frames, its class and its site: the function that is the first caller of
 * any plumbing, or NULL. Returns the stack, which may be NULL.
 */
struct raw_stack *stacks_name(struct raw_stack *stack, const struct kernel_symbols *kernel_symbols);

/*
 * Returns a copy with frames and a class, whose frames the caller frees. The stack itself stays
 * unnamed, as debug information takes long to load, and a runtime may write its names only at exit.
 */
struct raw_stack stacks_sketch(const struct raw_stack *user_stack, bool reads_sources);

/*
 * Returns a stack with only the plumbing at the leaf of a named one, which shows the kind of wait
 * and no caller. It is added to the catalog if it is new.
 */
struct raw_stack *stacks_cut_callers(struct catalog *catalog, const struct raw_stack *user_stack);

static inline struct frame *stacks_frames(const struct raw_stack *stack)
{
	return stack ? (struct frame *)(void *)stack->frames->data : NULL;
}

static inline size_t stacks_depth(const struct raw_stack *stack)
{
	return stack ? stack->frames->len : 0;
}

static inline struct space *stacks_space(const struct raw_stack *stack)
{
	return stack && stack->entry.process ? stack->entry.process->space : NULL;
}
