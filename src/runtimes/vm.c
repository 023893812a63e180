#include "runtimes/vm.h"

#include "base/hash.h"
#include "base/kernel_clock.h"
#include "runtimes/runtimes.h"
#include "symbols/arch.h"

/* The size of glibc's thread control block, and of musl's table of keys. */
#define CONTROL_BLOCK_BYTES 2304
#define KEY_TABLE_BYTES 1024
#define MOST_FAILURES 3
/* Many events may come while a machine takes one step of its start. */
#define FAILURE_GAP_US 100000
/* For one event, about a second's worth. Each walk is bounded, but they nest. */
#define MOST_READS 20000000
/* A program that makes up functions without end must not use up lockprof's memory. */
#define MOST_FRAMES 500000
#define INTERPRETER_FUNCTION "_PyEval_EvalFrameDefault"

static guint hash_frame(const void *data)
{
	const struct frame *frame = data;

	return hash_text(hash_text(frame->line, frame->function), frame->file);
}

static gboolean frames_equal(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;

	return a->line == b->line && a->inlined == b->inlined && a->plumbing == b->plumbing &&
	       !g_strcmp0(a->function, b->function) && !g_strcmp0(a->file, b->file);
}

static void destroy(void *data)
{
	struct vm *vm = data;

	g_clear_pointer(&vm->memory, remote_destroy);
	g_hash_table_unref(vm->frames);
	g_string_chunk_free(vm->strings);
	vm->methods->destroy(vm);
}

/* A machine may come with any library, so each new one is a reason to look again. */
static struct vm *find(struct space *space)
{
	GData **notes = space_notes(space);
	struct vm *vm = g_datalist_get_data(notes, "vm");
	void *modules = GUINT_TO_POINTER(space_count_modules(space));

	if (vm || g_datalist_get_data(notes, "modules searched") == modules)
		return vm;
	g_datalist_set_data(notes, "modules searched", modules);
	vm = runtimes_open_vm(space);
	if (!vm)
		return NULL;
	vm->space = space;
	vm->frames = g_hash_table_new_full(hash_frame, frames_equal, g_free, NULL);
	vm->strings = g_string_chunk_new(4096);
	g_datalist_set_data_full(notes, "vm", vm, destroy);
	return vm;
}

struct vm *vm_of(struct space *space, uint64_t time_ns)
{
	struct vm *vm = space ? find(space) : NULL;

	if (!vm || vm->is_unreadable)
		return NULL;
	if (!vm->memory || time_ns > vm->memory_ns) {
		g_clear_pointer(&vm->memory, remote_destroy);
		vm->memory = space_open_memory(space);
		vm->memory_ns = kernel_clock_now_ns();
	}
	remote_allow(vm->memory, MOST_READS);
	return vm;
}

const struct vm_layout *vm_layout(struct vm *vm)
{
	if (vm && !vm->layout.kind && !vm->is_unreadable)
		vm->methods->find_layout(vm);
	return vm && vm->layout.kind ? &vm->layout : NULL;
}

void vm_give_up(struct vm *vm, const char *name, const char *consequence)
{
	vm->is_unreadable = true;
	space_warn(vm->space, "%s is a version or a build that lockprof cannot read: %s", name,
		   consequence);
}

bool vm_fails_for_good(struct vm *vm)
{
	int64_t now_us = g_get_monotonic_time();

	/* The next try must see new memory. */
	vm->memory_ns = 0;
	if (now_us - vm->failed_us < FAILURE_GAP_US)
		return false;
	vm->failed_us = now_us;
	return ++vm->failures >= MOST_FAILURES;
}

static bool find_word(struct vm *vm, uint64_t start, uint32_t size_bytes, uint64_t wanted)
{
	for (uint32_t offset = 0; offset < size_bytes; offset += sizeof(wanted)) {
		if (remote_word(vm->memory, start + offset) == wanted) {
			vm->layout.slot_offset = offset;
			return true;
		}
	}
	return false;
}

/* glibc has its first keys in the control block itself, before anything else that may match. */
bool vm_find_slot(struct vm *vm, uint64_t block, uint64_t state)
{
	if (ARCH_CONTROL_BLOCK_IS_BELOW) {
		/* glibc tells this to debuggers. */
		uint64_t size = space_find_export(vm->space, "_thread_db_sizeof_pthread");

		vm->layout.block_distance = remote_number(vm->memory, size, sizeof(uint32_t));
		if (!vm->layout.block_distance)
			return false;
	}
	vm->layout.table_offset = NO_FIELD;
	if (find_word(vm, block, CONTROL_BLOCK_BYTES, state))
		return true;
	for (uint32_t offset = 0; offset < CONTROL_BLOCK_BYTES; offset += sizeof(state)) {
		uint64_t table = remote_word(vm->memory, block + offset);

		vm->layout.table_offset = offset;
		if (table && find_word(vm, table, KEY_TABLE_BYTES, state))
			return true;
	}
	return false;
}

const struct frame *vm_keep_frame(struct vm *vm, struct frame frame)
{
	struct frame *kept = g_hash_table_lookup(vm->frames, &frame);

	if (kept)
		return kept;
	if (g_hash_table_size(vm->frames) >= MOST_FRAMES &&
	    strcmp(frame.function, "[unknown]") != 0)
		return vm_keep_frame(vm, (struct frame){ .function = "[unknown]",
							 .module = frame.module,
							 .kind = frame.kind,
							 .plumbing = true });
	frame.function = g_string_chunk_insert_const(vm->strings, frame.function);
	frame.file = frame.file ? g_string_chunk_insert_const(vm->strings, frame.file) : NULL;
	kept = g_memdup2(&frame, sizeof(frame));
	g_hash_table_add(vm->frames, kept);
	return kept;
}

char *vm_name_thread(struct vm *vm, uint64_t thread_pointer)
{
	const struct vm_layout *layout = vm && vm->methods->name_thread ? vm_layout(vm) : NULL;
	uint64_t state =
		layout ? vm_thread_state(layout, thread_pointer, remote_word, vm->memory) : 0;

	return state ? vm->methods->name_thread(vm, state) : NULL;
}

bool vm_read_script(const struct vm_layout *layout, struct remote *memory, uint64_t thread_pointer,
		    struct script *script)
{
	uint64_t state = layout->kind == VM_CPYTHON
				 ? vm_thread_state(layout, thread_pointer, remote_word, memory)
				 : 0;
	struct cpython_cursor at;

	if (!state)
		return false;
	at = cpython_begin(&layout->cpython, state, remote_word, memory);
	script->depth = 0;
	for (uint32_t i = 0; i < 2 * SCRIPT_FRAMES; i++)
		if (!cpython_step(&layout->cpython, &at, script, remote_word, memory))
			break;
	script->is_cut = at.frame != 0;
	return script->depth;
}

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
		append_named(weave->places,
			     weave->vm->methods->name_script_frame(weave->vm, frame));
	} while (!frame->anchor && weave->next < weave->script->depth);
	weave->woven_to = weave->places->len;
}

static bool is_interpreter(struct space *space, const struct code_address *place)
{
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct frame));

	space_name_functions(space, place, 1, frames);
	return !g_strcmp0(g_array_index(frames, struct frame, 0).function, INTERPRETER_FUNCTION);
}

/* Adds the runs that are made by the native frame at `index`. */
static void weave_at(struct weave *weave, const GArray *natives, guint index)
{
	const struct code_address *place = &g_array_index(natives, struct code_address, index);
	uint32_t anchor = next_anchor(weave);

	/* A run's anchor is in its outermost frame, so the last run of a cut script has none. */
	bool is_unanchored = anchor == ANCHOR_UNKNOWN || (!anchor && weave->script->is_cut &&
							  weave->next < weave->script->depth);

	if (is_unanchored && is_interpreter(weave->vm->space, place))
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
	struct weave weave = { .vm = vm, .script = vm->methods->name_script_frame ? script : NULL };
	g_autoptr(GPtrArray) frames = g_ptr_array_new();
	g_autoptr(GArray) natives = *places;

	*places = weave.places =
		g_array_sized_new(false, false, sizeof(struct code_address), natives->len);
	for (guint i = 0; i < natives->len; i++) {
		const struct code_address *place = &g_array_index(natives, struct code_address, i);

		if (weave.script)
			weave_at(&weave, natives, i);
		g_ptr_array_set_size(frames, 0);
		if (place->module || !vm->methods->name_code ||
		    !vm->methods->name_code(vm, place, i ? place - 1 : NULL, frames))
			g_array_append_vals(*places, place, 1);
		for (guint f = 0; f < frames->len; f++)
			append_named(*places, frames->pdata[f]);
	}
	if (weave.script)
		weave_rest(&weave, is_whole);
}
