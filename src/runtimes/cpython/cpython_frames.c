/*
 * A suspended coroutine has what it awaits on top of its stack of values, so a chain of awaits is
 * read from its root. Lower on that stack lies the __aexit__ of each `async with` that it is in.
 */
#include "runtimes/cpython/cpython_frames.h"

#include "base/patterns.h"

#define WORD sizeof(uint64_t)
#define OLDEST 9
#define MOST_VARIABLES 1024
#define MOST_VALUES 128
#define MOST_NAMES 256
#define MOST_THREAD_FRAMES 1024
#define MOST_INSTRUCTIONS 8192
#define INSTRUCTION_BYTES 2

/* Offsets in a coroutine, a code object and a function count from the end of the header. */
static const struct version {
	uint16_t coroutine_frame; /* a pointer to it before 3.11, and then the frame itself */
	uint16_t state;		  /* in the frame before 3.11, and then in the coroutine */
	int8_t running_state;	  /* higher ones are those of finished frames */
	uint16_t frame_globals, frame_top, frame_variables;
	uint16_t code_names, code_variables, code_room;
	uint16_t function_code;
	/* In `await x.method()`: GET_AWAITABLE, and how many units after the load it comes. */
	uint8_t await_opcode, await_distance;
} versions[] = {
	{ 0, 116, 1, 48, 72, 360, 48, 56, 16, 0, 73, 2 },   /* 3.9 */
	{ 0, 108, 0, 48, 80, 352, 48, 56, 16, 32, 73, 2 },  /* 3.10 */
	{ 64, 59, 0, 8, 64, 72, 16, 80, 52, 32, 131, 18 },  /* 3.11 */
	{ 56, 51, 0, 24, 64, 72, 16, 80, 48, 32, 131, 14 }, /* 3.12 */
	{ 56, 51, 0, 24, 64, 0, 16, 80, 48, 32, 73, 14 },   /* 3.13 */
	{ 56, 51, 0, 24, 64, 0, 16, 80, 48, 32, 71, 14 },   /* 3.14 */
	{ 56, 51, 4, 24, 64, 0, 16, 80, 48, 32, 69, 14 },   /* 3.15 */
};

/* These are of 3.9 and 3.10 alone. */
#define FRAME_VALUES 64
#define CODE_INSTRUCTIONS 32
#define CODE_CELLS 72

enum {
	METHOD_FUNCTION,
	METHOD_SELF
};

static const struct version *version_of(const struct heap *heap)
{
	return &versions[heap->python->version - OLDEST];
}

static uint64_t code_word(struct heap *heap, const struct python_frame *frame, uint32_t offset)
{
	return object_field(heap, frame->script.code + offset, 0);
}

/* Returns the frame's caller. `script->code` is left 0 for a frame that runs no function. */
static uint64_t read_position(struct heap *heap, uint64_t address, struct script_frame *script)
{
	struct vm *vm = &heap->python->vm;
	struct cpython_cursor at = { .frame = address };
	struct script one;

	one.depth = 0;
	cpython_step(&vm->layout.cpython, &at, &one, remote_word, vm->memory);
	*script = one.depth ? one.frames[0] : (struct script_frame){ 0 };
	return at.frame;
}

static uint64_t count_values(struct heap *heap, const struct python_frame *frame)
{
	uint32_t version = heap->python->version;
	uint64_t top = heap_word(heap, frame->address + version_of(heap)->frame_top);

	if (version == 9 || version >= 14)
		return (top - frame->values) / WORD;
	return (uint32_t)top - (version == 10 ? 0 : frame_count_variables(frame));
}

void frame_complete(struct heap *heap, struct python_frame *frame)
{
	const struct version *version = version_of(heap);
	uint64_t room = (uint32_t)code_word(heap, frame, version->code_room), count;

	frame->variables =
		frame->address + version->frame_variables + heap->python->offsets.frame_slots;
	if (heap->python->version < 11)
		count = (heap_word(heap, frame->address + FRAME_VALUES) - frame->variables) / WORD;
	else
		count = object_length(heap, code_word(heap, frame, version->code_variables));
	frame->values = frame->variables + MIN(count, MOST_VARIABLES) * WORD;
	count = frame->is_running ? room : count_values(heap, frame);
	frame->value_count = count <= MIN(room, MOST_VALUES) ? count : 0;
}

bool frames_of_coroutine(struct heap *heap, uint64_t coroutine, struct python_frame *frame)
{
	const struct version *version = version_of(heap);
	uint64_t fields = coroutine + heap->header_bytes;
	bool is_apart = heap->python->version < 11;
	int8_t state;

	if (!patterns_match("coroutine generator async_generator",
			    object_type_name(heap, coroutine)))
		return false;
	*frame = (struct python_frame){ .address = is_apart ? heap_word(heap, fields)
							    : fields + version->coroutine_frame };
	state = (int8_t)heap_word(heap, (is_apart ? frame->address : fields) + version->state);
	if (!frame->address || state > version->running_state)
		return false;
	frame->is_running = state == version->running_state;
	read_position(heap, frame->address, &frame->script);
	if (!object_is(heap, frame->script.code, "code"))
		return false;
	frame_complete(heap, frame);
	return true;
}

/* From 3.14, a slot's lowest bit is a tag, and with both bits set it holds a bare number. */
uint64_t frame_slot(struct heap *heap, uint64_t slots, uint32_t index)
{
	uint64_t slot = heap_word(heap, slots + index * WORD);

	return (slot & CPYTHON_TAG_MASK) == CPYTHON_TAG_MASK ? 0 : slot & ~CPYTHON_TAG_MASK;
}

static uint64_t awaited_by(struct heap *heap, const struct python_frame *frame)
{
	/* From 3.15, an index lies above it. */
	uint32_t depth = heap->python->version >= 15 ? 2 : 1;

	if (frame->is_running || frame->value_count < depth)
		return 0;
	return frame_slot(heap, frame->values, frame->value_count - depth);
}

/* These only pass each step on to the object in their first field. */
#define WRAPPERS "coroutine_wrapper async_generator_asend async_generator_athrow anext_awaitable"

bool frames_of_awaits(struct heap *heap, uint64_t coroutine, GArray *frames)
{
	guint leaf = frames->len;
	struct python_frame frame;

	for (int i = 0; i < MOST_PYTHON_FRAMES; i++) {
		if (frames_of_coroutine(heap, coroutine, &frame)) {
			g_array_insert_val(frames, leaf, frame);
			coroutine = awaited_by(heap, &frame);
		} else if (patterns_match(WRAPPERS, object_type_name(heap, coroutine))) {
			coroutine = object_field(heap, coroutine, 0);
		} else {
			return true;
		}
	}
	return false;
}

void frames_of_thread(struct heap *heap, uint64_t state, GArray *frames)
{
	struct vm *vm = &heap->python->vm;
	uint64_t address = cpython_begin(&vm->layout.cpython, state, remote_word, vm->memory).frame;

	for (int i = 0; address && i < MOST_THREAD_FRAMES; i++) {
		struct python_frame frame = { .address = address, .is_running = true };

		address = read_position(heap, address, &frame.script);
		if (!frame.script.code)
			continue;
		if (!object_is(heap, frame.script.code, "code"))
			return;
		g_array_append_val(frames, frame);
	}
}

static uint64_t code_of_function(struct heap *heap, uint64_t function)
{
	return object_is(heap, function, "function")
		       ? object_field(heap, function + version_of(heap)->function_code, 0)
		       : 0;
}

struct script_frame frame_at_start(struct heap *heap, uint64_t callable)
{
	struct cpython *python = heap->python;
	const struct cpython_layout *layout = &python->vm.layout.cpython;
	uint64_t code =
		code_of_function(heap, object_is(heap, callable, "method")
					       ? object_field(heap, callable, METHOD_FUNCTION)
					       : callable);

	return (struct script_frame){
		.code = code,
		.position = python->offsets.code_instructions,
		.check = cpython_check(layout, code, remote_word, python->vm.memory),
	};
}

static bool code_is_named(struct heap *heap, uint64_t code, const char *name)
{
	uint16_t offset = heap->python->vm.layout.cpython.code_name;

	return code && object_is_text(heap, heap_word(heap, code + offset), name);
}

bool frame_is_named(struct heap *heap, const struct python_frame *frame, const char *name)
{
	return code_is_named(heap, frame->script.code, name);
}

bool function_is_named(struct heap *heap, uint64_t function, const char *name)
{
	return code_is_named(heap, code_of_function(heap, function), name);
}

uint32_t frame_count_variables(const struct python_frame *frame)
{
	return (frame->values - frame->variables) / WORD;
}

static uint64_t variable_at(struct heap *heap, const struct python_frame *frame, uint64_t index)
{
	uint64_t value = index < frame_count_variables(frame)
				 ? frame_slot(heap, frame->variables, index)
				 : 0;

	if (object_is(heap, value, "cell"))
		value = object_field(heap, value, 0);
	return object_is(heap, value, "NoneType") ? 0 : value;
}

uint64_t frame_variable(struct heap *heap, const struct python_frame *frame, const char *name)
{
	uint64_t names = code_word(heap, frame, version_of(heap)->code_variables);
	/* Before 3.11, a variable that an inner function shares has a cell after the others. */
	int cell = heap->python->version < 11
			   ? object_find_name(heap, code_word(heap, frame, CODE_CELLS), name)
			   : -1;

	if (cell >= 0)
		return variable_at(heap, frame, object_length(heap, names) + cell);
	return variable_at(heap, frame, object_find_name(heap, names, name));
}

/* It is a bound method before 3.14, and then a function with its self in the next slot. */
uint64_t frame_manager_at(struct heap *heap, const struct python_frame *frame, uint32_t index)
{
	uint64_t function = frame_slot(heap, frame->values, index), manager = 0;

	if (object_is(heap, function, "method")) {
		manager = object_field(heap, function, METHOD_SELF);
		function = object_field(heap, function, METHOD_FUNCTION);
	} else if (heap->python->version >= 14 && index + 1 < frame->value_count) {
		manager = frame_slot(heap, frame->values, index + 1);
	}
	return manager && function_is_named(heap, function, "__aexit__") ? manager : 0;
}

bool frame_refers_to(struct heap *heap, const struct python_frame *frame, uint64_t object)
{
	const struct version *version = version_of(heap);
	uint64_t names = code_word(heap, frame, version->code_names);
	uint64_t count = object_length(heap, names);
	uint64_t self = frame_variable(heap, frame, "self");
	uint64_t global = object_dict_key_of(
		heap, heap_word(heap, frame->address + version->frame_globals), object);

	for (uint32_t i = 0; i < frame_count_variables(frame); i++)
		if (variable_at(heap, frame, i) == object)
			return true;
	for (uint64_t i = 0; i < MIN(count, MOST_NAMES); i++) {
		uint64_t name = object_item(heap, names, i);
		g_autofree char *text = self ? cpython_read_string(heap->python, name) : NULL;

		if ((global && name == global) ||
		    (text && object_attribute(heap, self, text) == object))
			return true;
	}
	return false;
}

/*
 * The interpreter rewrites the opcodes of loads and calls as it learns, but not their arguments,
 * nor GET_AWAITABLE.
 */
bool frame_is_past_await_of(struct heap *heap, const struct python_frame *frame, const char *method)
{
	const struct version *version = version_of(heap);
	struct cpython *python = heap->python;
	int name = object_find_name(heap, code_word(heap, frame, version->code_names), method);
	uint8_t argument = python->version >= 12 ? 2 * name + 1 : name;
	uint64_t start =
		python->version < 11
			? code_word(heap, frame, CODE_INSTRUCTIONS) + python->offsets.bytes_data
			: frame->script.code + python->offsets.code_instructions;
	int32_t count = name < 0 ? 0 : cpython_instruction_of(python, &frame->script);
	uint8_t units[MOST_INSTRUCTIONS][INSTRUCTION_BYTES];

	count = CLAMP(count, 0, MOST_INSTRUCTIONS);
	remote_read(python->vm.memory, start, units, count * sizeof(*units));
	for (int32_t i = version->await_distance; i < count; i++)
		if (units[i][0] == version->await_opcode &&
		    units[i - version->await_distance][1] == argument)
			return true;
	return false;
}
