/*
 * Names the frames of a stack, and caches the names in each module. Where a frame has none, a
 * warning says what would give it one.
 */
#include "base/each.h"
#include "base/patterns.h"
#include "symbols/code.h"
#include "symbols/demangle.h"
#include "symbols/go_lines.h"
#include "symbols/imports.h"
#include "symbols/perf_map.h"
#include "symbols/source.h"
#include "symbols/symtab.h"
#include "symbols/tail_calls.h"

/* A JVM or a V8 that cannot be read has a warning of its own. */
#define VIRTUAL_MACHINES "libjvm.so* libnode.so* node*"

static void advise_on_jit(struct space *space)
{
	FOR_EACH_POINTER (const struct module, module, space->modules)
		if (patterns_match(VIRTUAL_MACHINES, module->name))
			return;
	warnings_add(space->symbols->warnings,
		     "generated code has no names: have its runtime write /tmp/perf-PID.map");
}

static void advise_on_module(struct module *module)
{
	struct warnings *warnings = module->symbols->warnings;
	g_autofree char *name = module->link_name ? g_strdup_printf("%s (started as %s)",
								    module->name, module->link_name)
						  : g_strdup(module->name);

	if (module->is_missing)
		warnings_add_module(warnings, TROUBLE_MISSING, name);
	else if (module->is_not_elf)
		warnings_add_module(warnings, TROUBLE_NOT_ELF, name);
	else if (module->is_damaged)
		module_warn_corrupt(module, "ELF headers");
	else if (module->path[0] == '/' && symtab_is_stripped(module))
		warnings_add_module(warnings, TROUBLE_STRIPPED, name);
}

static const char *function_name(const struct code_address *place)
{
	struct module *module = place->module;
	const struct symbol *symbol = symtab_function(module, place->address);
	const struct import *import = symbol ? NULL : imports_at_stub(module, place->address);
	g_autofree char *name = NULL, *stub = NULL;

	if (symbol)
		name = demangle_function(symbol->name);
	if (!import || !import->name)
		return module_intern(module, name);
	name = demangle_function(import->name);
	stub = g_strconcat(name, "@plt", NULL);
	return module_intern(module, stub);
}

/* A thread in a system call is at the next instruction, maybe of another line or function. */
static struct code_address at_system_call(struct code_address place)
{
	struct instruction instruction;

	if (place.exact &&
	    code_decode(place.module, place.address - ARCH_SYSCALL_BYTES, &instruction) &&
	    instruction.operation == OP_SYSCALL)
		place.address -= ARCH_SYSCALL_BYTES;
	return place;
}

static GArray *name_place(const struct code_address *place)
{
	struct module *module = place->module;
	struct frame frame = { .module = module->name,
			       .offset = place->address,
			       .build_id = module->build_id };
	GArray *frames = g_array_new(FALSE, FALSE, sizeof(struct frame));
	struct code_address at = at_system_call(*place);

	if (!module_is_intact(module)) {
		advise_on_module(module);
		return g_array_append_val(frames, frame);
	}
	if (code_is_signal_return(place)) {
		frame.function = FRAME_SIGNAL;
		return g_array_append_val(frames, frame);
	}
	frame.function = function_name(&at);
	if (!go_lines_expand(module, at.address, frame, frames))
		source_expand(module, at.address, frame, frames);
	if (!g_array_index(frames, struct frame, frames->len - 1).function)
		advise_on_module(module);
	return frames;
}

static GArray *frames_at(const struct code_address *place)
{
	GArray *frames = g_hash_table_lookup(place->module->frames, address_key(place));

	if (!frames) {
		frames = name_place(place);
		g_hash_table_insert(place->module->frames, address_key(place), frames);
	}
	return frames;
}

static void append_hidden(const struct hidden_frame *hidden, GArray *frames)
{
	struct code_address place = { .module = hidden->module, .address = hidden->address };
	GArray *named = frames_at(&place);
	struct frame function = g_array_index(named, struct frame, named->len - 1);

	if (hidden->is_entry) {
		function.line = 0;
		g_array_append_val(frames, function);
	} else {
		g_array_append_vals(frames, named->data, named->len);
	}
}

static struct frame generated_frame(struct space *space, uint64_t address)
{
	struct frame frame = { .function = perf_map_find(space->perf_map, address),
			       .offset = address };

	if (frame.function || space_has_code_at(space, address))
		frame.module = FRAME_GENERATED;
	return frame;
}

static void append_generated(struct space *space, uint64_t address, GArray *frames)
{
	struct frame frame = generated_frame(space, address);

	if (frame.module && !frame.function)
		advise_on_jit(space);
	g_array_append_val(frames, frame);
}

static struct frame bare_frame(const struct code_address *place)
{
	struct module *module = place->module;
	struct frame frame = { .module = module->name,
			       .offset = place->address,
			       .build_id = module->build_id };
	void *function;

	if (!g_hash_table_lookup_extended(module->functions, address_key(place), NULL, &function)) {
		struct code_address at = at_system_call(*place);

		function = module_is_intact(module) ? (void *)function_name(&at) : NULL;
		g_hash_table_insert(module->functions, address_key(place), function);
	}
	frame.function = function;
	return frame;
}

/* A JIT compiler may have added to its map since the last stack. */
static void refresh_perf_map(struct space *space, const struct code_address *places, size_t count)
{
	while (count && (places[count - 1].named || places[count - 1].module))
		count--;
	if (count)
		perf_map_refresh(space->perf_map, space->root, space->symbols->warnings);
}

void space_name_functions(struct space *space, const struct code_address *places, size_t count,
			  GArray *frames)
{
	refresh_perf_map(space, places, count);
	for (size_t i = 0; i < count; i++) {
		struct frame frame = places[i].named	? *places[i].named
				     : places[i].module ? bare_frame(&places[i])
							: generated_frame(space, places[i].address);

		g_array_append_val(frames, frame);
	}
}

void space_symbolize(struct space *space, const struct code_address *places, size_t count,
		     GArray *frames)
{
	refresh_perf_map(space, places, count);
	for (size_t i = 0; i < count; i++) {
		struct hidden_frames hidden = { 0 };
		GArray *named;

		if (places[i].named) {
			g_array_append_vals(frames, places[i].named, 1);
			continue;
		}
		if (!places[i].module) {
			append_generated(space, places[i].address, frames);
			continue;
		}
		if (i)
			hidden = tail_calls_between(space, &places[i], &places[i - 1]);
		while (hidden.count--)
			append_hidden(&hidden.frames[hidden.count], frames);
		named = frames_at(&places[i]);
		g_array_append_vals(frames, named->data, named->len);
	}
}

void space_prepare_names(struct space *space, const char *function)
{
	struct code_address place = space_locate(space, space_find_export(space, function));
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct frame));

	if (place.module)
		space_symbolize(space, &place, 1, frames);
}
