/*
 * Shows the tests what src/symbols makes of a process, with ptrace in the place of BPF. It takes
 * one command a line and answers each with one line of JSON.
 *
 *   load PID          begin a space with the process's mappings
 *   unwind TID        stop a thread and unwind it
 *   step TID COUNT    the same, after each of so many instructions
 *   stacks            name the stacks unwound so far
 *   code ADDRESS      name one instruction
 *   variable ADDRESS
 *   warnings
 *   usage             bytes read so far, and the peak of resident memory
 */
#include <json.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "symbols/symbols.h"
#include "target/peek.h"

#define STACK_BYTES (32 * 1024)
#define MAX_DEPTH 64

struct unwound {
	GArray *places;
	bool whole;
	bool spinning;
	unsigned int learned;
};

struct probe {
	struct symbols *symbols;
	struct space *space;
	GArray *stacks; /* of struct unwound */
};

static void put_text(json_object *object, const char *key, const char *text)
{
	json_object_object_add(object, key, text ? json_object_new_string(text) : NULL);
}

static void put_number(json_object *object, const char *key, uint64_t number)
{
	json_object_object_add(object, key, json_object_new_uint64(number));
}

static void learn(void *context, uint64_t frame G_GNUC_UNUSED, struct rule rule)
{
	struct unwound *stack = context;

	stack->learned++;
	stack->spinning |= rule.flags & RULE_FLAG_SPIN;
}

static void unwind_stopped(struct probe *probe, pid_t tid)
{
	static char bytes[STACK_BYTES];
	struct unwound stack = { .places = g_array_new(FALSE, FALSE, sizeof(struct code_address)) };
	struct stack_copy copy = { .size_bytes = sizeof(bytes), .bytes = bytes };
	struct user_regs_struct registers;
	struct cursor from;

	if (ptrace(PTRACE_GETREGS, tid, NULL, &registers))
		g_error("cannot read the registers of %d", tid);
	from = (struct cursor){ registers.rip | FRAME_EXACT, registers.rsp, registers.rbp,
				registers.rdi };
	copy.address = from.sp - ARCH_RED_ZONE_BYTES;
	peek_memory(tid, copy.address, bytes, sizeof(bytes));
	stack.whole = space_unwind(probe->space, from, &copy, MAX_DEPTH, stack.places,
				   (struct unwind_help){ .learn = learn, .context = &stack });
	g_array_append_val(probe->stacks, stack);
}

static void unwind(struct probe *probe, pid_t tid, uint64_t steps)
{
	if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) || ptrace(PTRACE_INTERRUPT, tid, NULL, NULL))
		g_error("cannot stop %d", tid);
	do {
		waitpid(tid, NULL, __WALL);
		unwind_stopped(probe, tid);
	} while (steps-- && !ptrace(PTRACE_SINGLESTEP, tid, NULL, NULL));
	ptrace(PTRACE_DETACH, tid, NULL, NULL);
}

static json_object *name_places(struct probe *probe, const struct code_address *places,
				size_t count)
{
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct frame));
	json_object *list = json_object_new_array();

	space_symbolize(probe->space, places, count, frames);
	for (guint i = 0; i < frames->len; i++) {
		const struct frame *frame = &g_array_index(frames, struct frame, i);
		json_object *object = json_object_new_object();

		put_text(object, "function", frame->function);
		put_text(object, "module", frame->module);
		put_text(object, "file", frame->file);
		put_number(object, "line", frame->line);
		put_number(object, "offset", frame->offset);
		put_number(object, "inlined", frame->inlined);
		json_object_array_add(list, object);
	}
	return list;
}

static json_object *name_stacks(struct probe *probe)
{
	json_object *list = json_object_new_array();

	for (guint i = 0; i < probe->stacks->len; i++) {
		struct unwound *stack = &g_array_index(probe->stacks, struct unwound, i);
		json_object *object = json_object_new_object();

		put_number(object, "whole", stack->whole);
		put_number(object, "spinning", stack->spinning);
		put_number(object, "learned", stack->learned);
		put_number(object, "depth", stack->places->len);
		json_object_object_add(object, "frames",
				       name_places(probe,
						   (struct code_address *)stack->places->data,
						   stack->places->len));
		json_object_array_add(list, object);
		g_array_unref(stack->places);
	}
	g_array_set_size(probe->stacks, 0);
	return list;
}

static json_object *name_variable(struct probe *probe, uint64_t address)
{
	struct variable variable;
	json_object *object;

	if (!space_variable(probe->space, address, &variable))
		return NULL;
	object = json_object_new_object();
	put_text(object, "name", variable.name);
	put_text(object, "symbol", variable.symbol);
	put_number(object, "address", variable.address);
	put_text(object, "file", variable.file);
	put_number(object, "line", variable.line);
	g_free(variable.name);
	return object;
}

static json_object *list_warnings(struct probe *probe)
{
	g_autoptr(GArray) warnings = symbols_take_warnings(probe->symbols);
	json_object *list = json_object_new_array();

	for (guint i = 0; i < warnings->len; i++)
		json_object_array_add(list, json_object_new_string(warning_at(warnings, i)->text));
	return list;
}

static uint64_t own_figure(const char *path, const char *label)
{
	g_autofree char *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL) || !strstr(text, label))
		g_error("no %s in %s", label, path);
	return strtoull(strstr(text, label) + strlen(label), NULL, 10);
}

static json_object *tell_usage(void)
{
	json_object *object = json_object_new_object();

	put_number(object, "read_bytes", own_figure("/proc/self/io", "rchar:"));
	put_number(object, "peak_bytes", own_figure("/proc/self/status", "VmHWM:") * 1024);
	return object;
}

static json_object *run(struct probe *probe, const char *line)
{
	char *rest = strchrnul(line, ' ');
	uint64_t number = strtoull(rest, &rest, 0);

	if (g_str_has_prefix(line, "load")) {
		space_destroy(probe->space);
		probe->space = space_create(probe->symbols, number);
		return json_object_new_boolean(space_load(probe->space));
	}
	if (g_str_has_prefix(line, "unwind") || g_str_has_prefix(line, "step")) {
		unwind(probe, number, strtoull(rest, NULL, 0));
		return NULL;
	}
	if (g_str_has_prefix(line, "code")) {
		struct code_address place = space_locate(probe->space, number | FRAME_EXACT);

		return name_places(probe, &place, 1);
	}
	if (g_str_has_prefix(line, "variable"))
		return name_variable(probe, number);
	if (g_str_has_prefix(line, "usage"))
		return tell_usage();
	return g_str_has_prefix(line, "stacks") ? name_stacks(probe) : list_warnings(probe);
}

int main(int argc, char **argv)
{
	struct symbols_options options = { .debuginfod =
						   argc > 1 && !strcmp(argv[1], "--debuginfod") };
	struct probe probe = { .symbols = symbols_create(&options) };
	char line[128];

	probe.stacks = g_array_new(FALSE, FALSE, sizeof(struct unwound));
	while (fgets(line, sizeof(line), stdin)) {
		json_object *answer = run(&probe, line);

		puts(json_object_to_json_string(answer));
		fflush(stdout);
		json_object_put(answer);
	}
	json_object_put(name_stacks(&probe));
	g_array_unref(probe.stacks);
	space_destroy(probe.space);
	symbols_destroy(probe.symbols);
	return 0;
}
