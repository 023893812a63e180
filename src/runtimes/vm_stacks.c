/*
 * Puts a virtual machine's frames into a native stack. Generated code is named where it stands. An
 * interpreter keeps its frames apart, in a *script*. That is made of runs, one for each call of the
 * interpreter's loop, and a run's *anchor* is an address in the native frame of that call. So each
 * run is woven in where the native stack pointers pass its anchor.
 */
#include "runtimes/vm.h"

static void append_named(GArray *places, const struct frame *frame)
{
	struct code_address place = { .named = frame };

	if (frame)
		g_array_append_val(places, place);
}

/* A script on its way into a native stack. */
struct weave {
	struct vm *vm;
	const struct script *script;
	uint32_t next;	/* its first frame that has no place yet */
	guint woven_to; /* the length of `places` after the last that has */
	GArray *places;
};

static uint32_t next_anchor(const struct weave *weave)
{
	for (uint32_t i = weave->next; i < weave->script->depth; i++)
		if (weave->script->frames[i].anchor)
			return weave->script->frames[i].anchor;
	return 0;
}

/* Adds the frames that one call of the interpreter runs. */
static void weave_run(struct weave *weave)
{
	const struct script_frame *frame;

	do {
		frame = &weave->script->frames[weave->next++];
		append_named(weave->places, weave->vm->reader->name_script_frame(weave->vm, frame));
	} while (!frame->anchor && weave->next < weave->script->depth);
	weave->woven_to = weave->places->len;
}

static bool is_interpreter(const struct vm *vm, const struct code_address *place)
{
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct frame));

	space_name_functions(vm->space, place, 1, frames);
	return !g_strcmp0(g_array_index(frames, struct frame, 0).function,
			  vm->reader->interpreter_function);
}

/* Adds the runs that are made by the native frame at `index`. */
static void weave_at(struct weave *weave, const GArray *natives, guint index)
{
	const struct code_address *place = &g_array_index(natives, struct code_address, index);
	uint32_t anchor = next_anchor(weave);

	/* A run's anchor is in its outermost frame, so the last run of a cut script has none. */
	bool is_unanchored = anchor == ANCHOR_UNKNOWN || (!anchor && weave->script->is_cut &&
							  weave->next < weave->script->depth);

	if (is_unanchored && is_interpreter(weave->vm, place))
		weave_run(weave);
	for (; anchor > ANCHOR_UNKNOWN && index + 1 < natives->len; anchor = next_anchor(weave)) {
		if ((int32_t)(anchor - place[1].sp) >= 0)
			break;
		weave_run(weave);
	}
}

/* The index in `places` at which the script ends, once its remaining frames are put there. */
static guint find_script_end(const struct weave *weave, bool is_whole)
{
	const GArray *places = weave->places;

	if (weave->woven_to && (is_whole || weave->next == weave->script->depth))
		return weave->woven_to;
	/* The interpreter's loop has no name here, so its module's innermost frame stands in. */
	for (guint i = 0; is_whole && i < places->len; i++)
		if (g_array_index(places, struct code_address, i).module == weave->vm->interpreter)
			return i + 1;
	return places->len;
}

/*
 * Adds the frames that have found no place. If the script is cut, the native frames beyond its end
 * are dropped, as the calls that join the two are missing.
 */
static void weave_rest(struct weave *weave, bool *is_whole)
{
	guint from = find_script_end(weave, *is_whole);
	g_autoptr(GArray) outer = g_array_new(false, false, sizeof(struct code_address));

	g_array_append_vals(outer, &g_array_index(weave->places, struct code_address, from),
			    weave->places->len - from);
	g_array_set_size(weave->places, from);
	while (weave->next < weave->script->depth)
		weave_run(weave);
	*is_whole &= !weave->script->is_cut;
	if (!weave->script->is_cut)
		g_array_append_vals(weave->places, outer->data, outer->len);
}

void vm_name_stack(struct vm *vm, GArray **places, const struct script *script, bool *is_whole)
{
	struct weave weave = { .vm = vm, .script = vm->reader->name_script_frame ? script : NULL };
	g_autoptr(GPtrArray) frames = g_ptr_array_new();
	g_autoptr(GArray) natives = *places;

	*places = weave.places =
		g_array_sized_new(false, false, sizeof(struct code_address), natives->len);
	for (guint i = 0; i < natives->len; i++) {
		const struct code_address *place = &g_array_index(natives, struct code_address, i);

		if (weave.script)
			weave_at(&weave, natives, i);
		g_ptr_array_set_size(frames, 0);
		if (place->module || !vm->reader->name_code ||
		    !vm->reader->name_code(vm, place, i ? place - 1 : NULL, frames))
			g_array_append_vals(*places, place, 1);
		for (guint f = 0; f < frames->len; f++)
			append_named(*places, frames->pdata[f]);
	}
	if (weave.script)
		weave_rest(&weave, is_whole);
}
