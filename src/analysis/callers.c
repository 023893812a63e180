/*
 * A stack is leaf first: kernel frames, then libraries, then the program. Frames that the runtimes
 * marked as plumbing are skipped, and the first few of the rest are the callers. A library's frames
 * never crowd out all of the program's own.
 */
#include "analysis/callers.h"

#include <string.h>

#include "base/patterns.h"
#include "profile/names.h"

/*
 * Libraries that only talk to a server, so that their inner frames say nothing. They are no
 * plumbing, as the judgement of a sleep goes by their names.
 */
#define CLIENT_LIBRARIES                                                                           \
	"libpq.so* libpq-* libpqxx* _psycopg* libmysqlclient* libmariadb.so* libhiredis* "         \
	"libmemcached* libcurl* libssl.so* libssl-* libgnutls*"

static bool is_of_client(const struct frame *frame)
{
	return frame_is_of_library(frame) && patterns_match(CLIENT_LIBRARIES, frame->module);
}

static bool is_caller(const struct frame *frame)
{
	return !frame->plumbing && g_strcmp0(frame->function, FRAME_TRUNCATED);
}

static bool is_own(const struct frame *frame)
{
	return frame->kind != FRAME_KERNEL && is_caller(frame) && !frame_is_of_library(frame);
}

static uint32_t find_caller(const struct stack *stack, uint32_t from, uint32_t to)
{
	while (from < to && !is_caller(stack->frames[from]))
		from++;
	return from;
}

/* Returns the first caller from `first` on that is no client library's, or else `first`. */
static uint32_t skip_clients(const struct stack *stack, uint32_t first)
{
	for (uint32_t at = first; at < stack->depth; at = find_caller(stack, at + 1, stack->depth))
		if (!is_of_client(stack->frames[at]))
			return at;
	return first;
}

static void add(struct callers *callers, const struct frame *frame)
{
	if (callers->count < CALLERS_LIMIT)
		callers->frames[callers->count++] = frame;
}

/* Recursion would crowd out the callers. */
static bool repeats(const struct callers *callers, const struct frame *frame)
{
	return callers->count && frame->function &&
	       !g_strcmp0(callers->frames[callers->count - 1]->function, frame->function);
}

/* In a stripped library, a run of bare offsets would crowd out the next named function. */
static bool hides_name(const struct callers *callers, const struct stack *stack, uint32_t at)
{
	const struct frame *last = callers->count ? callers->frames[callers->count - 1] : NULL;

	if (!last || last->function || stack->frames[at]->function)
		return false;
	for (; at < stack->depth && !g_strcmp0(stack->frames[at]->module, last->module); at++)
		if (stack->frames[at]->function)
			return is_caller(stack->frames[at]);
	return false;
}

/* A signal's frame is kept, or its handler would seem to be called by the interrupted code. */
static bool is_signal(const struct callers *callers, const struct frame *frame)
{
	return callers->count && !g_strcmp0(frame->function, FRAME_SIGNAL);
}

static void add_callers(struct callers *callers, const struct stack *stack, uint32_t from)
{
	for (; from < stack->depth && callers->count < CALLERS_LIMIT; from++)
		if ((is_caller(stack->frames[from]) || is_signal(callers, stack->frames[from])) &&
		    !repeats(callers, stack->frames[from]) && !hides_name(callers, stack, from))
			add(callers, stack->frames[from]);
}

/* If a shared library has filled the list, its last place goes to the program's own function. */
static void add_own_function(struct callers *callers, const struct stack *stack, uint32_t from)
{
	while (from < stack->depth &&
	       !(is_caller(stack->frames[from]) && stack->frames[from]->function &&
		 !frame_is_of_library(stack->frames[from])))
		from++;
	if (from == stack->depth || callers->count < CALLERS_LIMIT)
		return;
	for (uint32_t i = 0; i < callers->count; i++)
		if (is_own(callers->frames[i]))
			return;
	/* A program that is all one library has nothing but its main function. */
	if (strcmp(stack->frames[from]->function, "main") != 0)
		callers->frames[CALLERS_LIMIT - 1] = stack->frames[from];
}

/* Finds the library function that the program called, skipping an interpreter's own frames. */
static const struct frame *callee_of(const struct stack *stack, uint32_t user, uint32_t in_program)
{
	const struct frame *const *frames = stack->frames;
	uint32_t at = in_program - 1;

	if (!frame_is_managed(frames[in_program]))
		return frames[at];
	while (at > user && !frame_is_managed(frames[at]) &&
	       g_strcmp0(frames[at]->module, frames[user]->module))
		at--;
	return frames[at];
}

static struct callers pick(const struct stack *stack, enum layer layer, bool library_call)
{
	struct callers callers = { 0 };
	uint32_t user = 0;

	while (user < stack->depth && stack->frames[user]->kind == FRAME_KERNEL)
		user++;

	uint32_t in_kernel = find_caller(stack, 0, user);
	uint32_t in_program = skip_clients(stack, find_caller(stack, user, stack->depth));

	if (in_program == stack->depth) {
		/* A kernel thread, or a stack that ends in a library: show what there is. */
		if (layer != LAYER_USER || user == stack->depth) {
			add_callers(&callers, stack, in_kernel);
			user = 0;
		}
		for (uint32_t i = callers.count ? stack->depth : user; i < stack->depth; i++)
			add(&callers, stack->frames[i]);
		return callers;
	}
	/* With no library call, the kernel was entered by a fault or an inline system call. */
	if (in_kernel < user && (layer != LAYER_USER || (library_call && in_program == user)))
		add(&callers, stack->frames[in_kernel]);
	else if (library_call && in_program > user)
		add(&callers, callee_of(stack, user, in_program));
	add_callers(&callers, stack, in_program);
	add_own_function(&callers, stack, in_program);
	return callers;
}

struct callers callers_of_lock(const struct stack *stack, enum layer layer)
{
	return pick(stack, layer, false);
}

struct callers callers_of_activity(const struct stack *stack, enum layer layer)
{
	return pick(stack, layer, true);
}

char *callers_join(const struct callers *callers, uint32_t limit)
{
	GString *text = g_string_new(NULL);

	for (uint32_t i = 0; i < MIN(callers->count, limit); i++) {
		g_autofree char *name = name_of_frame(callers->frames[i], true);

		g_string_append_printf(text, "%s%s", i ? " < " : "", name);
	}
	return g_string_free(text, false);
}

const struct frame *callers_own_frame(const struct callers *callers)
{
	bool has_script = callers->count && frame_is_managed(callers->frames[callers->count - 1]);
	const struct frame *client = NULL;

	for (uint32_t i = 0; i < callers->count; i++) {
		const struct frame *frame = callers->frames[i];

		if (frame->plumbing || frame->kind == FRAME_KERNEL)
			continue;
		/* To a script, any library with no source is like a client's. */
		if (!is_of_client(frame) &&
		    !(has_script && frame_is_of_library(frame) && !frame->file))
			return frame;
		client = client ?: frame;
	}
	return client;
}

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
