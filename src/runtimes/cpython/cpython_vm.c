/*
 * Finds the layout of a running CPython. From 3.13, _PyRuntime begins with the offsets that a
 * debugger needs, and for older versions they are listed here. A layout is used only once it has
 * led from a live thread to a code object.
 */
#include "runtimes/cpython/cpython_vm.h"

#include "symbols/arch.h"

#define MODULES "libpython3*"
#define OLDEST 9
#define FIRST_WITH_OFFSETS 13
#define FIRST_WITHOUT_KEY 15
#define NEWEST 15
#define LOCAL_SEARCH_BYTES 4096
#define MOST_THREADS 65536

static const struct {
	struct cpython_layout layout;
	struct cpython_offsets offsets;
} listed[FIRST_WITH_OFFSETS - OLDEST] = {
	{ /* 3.9 */
	  { .state_frame = 24,
	    .state_cframe = NO_FIELD,
	    .cframe_frame = NO_FIELD,
	    .frame_previous = 24,
	    .frame_code = 32,
	    .frame_position = 104,
	    .frame_entry = NO_FIELD,
	    .code_line = 40,
	    .code_file = 104,
	    .code_name = 112 },
	  { .runtime_interpreters = 32,
	    .interpreter_threads = 8,
	    .state_thread = 176,
	    .code_qualified_name = 112,
	    .code_lines = 120,
	    .ascii_data = 48,
	    .unicode_data = 72 } },
	{ /* 3.10 */
	  { .state_frame = 24,
	    .state_cframe = 48,
	    .cframe_frame = NO_FIELD,
	    .cframe_previous = 8,
	    .frame_previous = 24,
	    .frame_code = 32,
	    .frame_position = 96,
	    .frame_entry = NO_FIELD,
	    .code_line = 40,
	    .code_file = 104,
	    .code_name = 112 },
	  { .runtime_interpreters = 32,
	    .interpreter_threads = 8,
	    .state_thread = 176,
	    .code_qualified_name = 112,
	    .code_lines = 120,
	    .ascii_data = 48,
	    .unicode_data = 72 } },
	{ /* 3.11 */
	  { .state_frame = NO_FIELD,
	    .state_cframe = 56,
	    .cframe_frame = 8,
	    .cframe_previous = 16,
	    .frame_previous = 48,
	    .frame_code = 32,
	    .frame_position = 56,
	    .frame_entry = 68,
	    .code_line = 72,
	    .code_file = 112,
	    .code_name = 120,
	    .least_entry = 1,
	    .position_is_pointer = true },
	  { .runtime_interpreters = 40,
	    .interpreter_threads = 16,
	    .state_thread = 152,
	    .code_qualified_name = 128,
	    .code_lines = 136,
	    .code_instructions = 184,
	    .ascii_data = 48,
	    .unicode_data = 72 } },
	{ /* 3.12 */
	  { .state_frame = NO_FIELD,
	    .state_cframe = 56,
	    .cframe_frame = 0,
	    .frame_previous = 8,
	    .frame_code = 0,
	    .frame_position = 56,
	    .frame_entry = 70,
	    .code_line = 68,
	    .code_file = 112,
	    .code_name = 120,
	    .least_entry = 3,
	    .has_shims = true,
	    .position_is_pointer = true },
	  { .runtime_interpreters = 40,
	    .interpreter_threads = 72,
	    .state_thread = 136,
	    .code_qualified_name = 128,
	    .code_lines = 136,
	    .code_instructions = 192,
	    .ascii_data = 40,
	    .unicode_data = 56 } },
};

static void use_listed_offsets(struct cpython *python)
{
	struct cpython_offsets *offsets = &python->offsets;

	python->vm.layout.cpython = listed[python->version - OLDEST].layout;
	*offsets = listed[python->version - OLDEST].offsets;
	offsets->state_next = offsets->object_type = 8;
	offsets->bytes_size = offsets->string_length = 16;
	offsets->bytes_data = offsets->string_state = 32;
	offsets->string_state_shift = 2;
}

/* The words of _Py_DebugOffsets at which its parts begin. Each begins with the type's size. */
struct parts {
	uint8_t interpreter, state, frame, code, object, bytes, string;
	uint8_t state_thread; /* the word of the thread's id, within its part */
};

static const struct parts parts_by_version[NEWEST + 1 - FIRST_WITH_OFFSETS] = {
	{ 6, 19, 28, 34, 44, 64, 67, 5 },
	{ 6, 22, 31, 39, 50, 74, 77, 5 },
	{ 6, 22, 39, 47, 58, 86, 89, 8 },
};

#define COOKIE "xdebugpy"
#define FREE_THREADED_WORD 2
#define INTERPRETERS_WORD 5
#define OFFSET_WORDS 93
#define FIRST_SHIM_OWNER 3
/* A string that is not ASCII has a length and a pointer for its UTF-8 too. */
#define UTF8_FIELDS_BYTES 16

static bool use_own_offsets(struct cpython *python)
{
	const struct parts *parts = &parts_by_version[python->version - FIRST_WITH_OFFSETS];
	uint64_t words[OFFSET_WORDS];
	const uint64_t *state = words + parts->state, *frame = words + parts->frame,
		       *code = words + parts->code, *string = words + parts->string;
	bool has_copies;

	if (!remote_read(python->vm.memory, python->runtime, words, sizeof(words)) ||
	    memcmp(words, COOKIE, strlen(COOKIE)) != 0)
		return false;
	has_copies = words[FREE_THREADED_WORD] && python->version > FIRST_WITH_OFFSETS;
	python->vm.layout.cpython = (struct cpython_layout){
		.state_frame = state[4],
		.state_cframe = NO_FIELD,
		.cframe_frame = NO_FIELD,
		.frame_previous = frame[1],
		.frame_code = frame[2],
		.frame_position = frame[3],
		.frame_entry = frame[5],
		.code_file = code[1],
		.code_name = code[2],
		.code_line = code[5],
		.least_entry = FIRST_SHIM_OWNER,
		.has_shims = true,
		.position_is_pointer = true,
		.has_parking_lot = true,
	};
	python->offsets = (struct cpython_offsets){
		.runtime_interpreters = words[INTERPRETERS_WORD],
		.interpreter_threads = words[parts->interpreter + 3],
		.interpreter_modules = words[parts->interpreter + (python->version > 13 ? 6 : 5)],
		.state_next = state[2],
		.state_thread = state[parts->state_thread],
		.state_size = state[0],
		.frame_slots = frame[4],
		.object_type = words[parts->object + 1],
		.code_qualified_name = code[3],
		.code_lines = code[4],
		.code_instructions = code[9],
		.code_copies = has_copies ? code[10] : 0,
		.bytes_size = words[parts->bytes + 1],
		.bytes_data = words[parts->bytes + 2],
		.string_state = string[1],
		.string_length = string[2],
		.string_state_shift = has_copies ? 8 : 2,
		.ascii_data = string[3],
		.unicode_data = string[3] + UTF8_FIELDS_BYTES,
	};
	return true;
}

/* Py_Version came with 3.11, and each of the two before it brought one of these functions. */
static uint32_t find_version(struct vm *vm)
{
	uint64_t number = space_find_export_of(vm->space, MODULES, "Py_Version");

	if (number)
		return remote_number(vm->memory, number + 2, 1);
	if (space_find_export_of(vm->space, MODULES, "Py_NewRef"))
		return 10;
	return space_find_export_of(vm->space, MODULES, "PyFrame_GetBack") ? 9 : 8;
}

static void give_up(struct cpython *python)
{
	g_autofree char *name = g_strdup_printf("Python 3.%u%s", python->version,
						python->version < OLDEST ? " or older" : "");

	vm_give_up(&python->vm, name, "its stacks have only native frames");
}

/* A new thread goes to the head of the list. 0 while the interpreter starts or ends. */
static uint64_t oldest_state(struct cpython *python)
{
	const struct cpython_offsets *offsets = &python->offsets;
	struct remote *memory = python->vm.memory;
	uint64_t interpreter = remote_word(memory, python->runtime + offsets->runtime_interpreters);
	uint64_t state = remote_word(memory, interpreter + offsets->interpreter_threads), next;

	for (int i = 0;
	     i < MOST_THREADS && (next = remote_word(memory, state + offsets->state_next)); i++)
		state = next;
	return state;
}

/* A debugging build, say, has other offsets than were listed. */
static bool runs_code(struct cpython *python, uint64_t state)
{
	const struct cpython_layout *layout = &python->vm.layout.cpython;
	struct cpython_cursor at = cpython_begin(layout, state, remote_word, python->vm.memory);
	g_autofree struct script *script = g_new0(struct script, 1);

	cpython_step(layout, &at, script, remote_word, python->vm.memory);
	return !script->depth ||
	       remote_word(python->vm.memory,
			   script->frames[0].code + python->offsets.object_type) ==
		       python->code_type;
}

/*
 * From 3.15 there is no pthread key, but two thread-local pointers. One is cleared while the thread
 * does without the GIL, and the other is the one that is wanted. Returns how many have the state.
 */
static uint32_t find_local_slot(struct vm *vm, uint64_t block, uint64_t state)
{
	uint64_t pointer = block, first = block - LOCAL_SEARCH_BYTES;
	uint32_t count = 0;

	/* Thread-local data lies on the other side of the thread pointer than the control block. */
	if (ARCH_CONTROL_BLOCK_IS_BELOW) {
		uint64_t size = space_find_export(vm->space, "_thread_db_sizeof_pthread");

		first = pointer = block + remote_number(vm->memory, size, sizeof(uint32_t));
	}
	vm->layout.table_offset = NO_FIELD;
	vm->layout.block_distance = pointer - first;
	for (uint32_t offset = 0; offset < LOCAL_SEARCH_BYTES; offset += sizeof(state)) {
		if (remote_word(vm->memory, first + offset) == state) {
			vm->layout.slot_offset = offset;
			count++;
		}
	}
	return count;
}

/* In glibc and musl, a pthread_t is the address of the control block. */
static uint32_t count_slots(struct cpython *python, uint64_t state)
{
	uint64_t block = remote_word(python->vm.memory, state + python->offsets.state_thread);

	return python->version < FIRST_WITHOUT_KEY ? vm_find_slot(&python->vm, block, state)
						   : find_local_slot(&python->vm, block, state);
}

static void find_layout(struct vm *vm)
{
	struct cpython *python = (struct cpython *)vm;
	uint64_t state;
	uint32_t slots;

	python->version = find_version(vm);
	/* Its process is gone. */
	if (!python->version)
		return;
	if (python->version < OLDEST || python->version > NEWEST) {
		give_up(python);
		return;
	}
	if (python->version < FIRST_WITH_OFFSETS)
		use_listed_offsets(python);
	else if (!use_own_offsets(python))
		return;
	vm->layout.cpython.string_hash = python->offsets.string_length + sizeof(uint64_t);
	state = oldest_state(python);
	if (!state)
		return;
	slots = count_slots(python, state);
	if (!slots || !runs_code(python, state)) {
		if (vm_fails_for_good(vm))
			give_up(python);
	} else if (slots == 1 || vm_fails_for_good(vm)) {
		/*
		 * Of two, the last is taken. If that is wrong, only sleeping threads lack frames.
		 */
		vm->layout.kind = VM_CPYTHON;
	}
}

static void destroy(struct vm *vm)
{
	g_clear_pointer(&((struct cpython *)vm)->codes, g_hash_table_unref);
	g_free(vm);
}

static void read_script(const struct vm_layout *layout, struct remote *memory, uint64_t state,
			struct script *script)
{
	struct cpython_cursor at = cpython_begin(&layout->cpython, state, remote_word, memory);

	for (uint32_t i = 0; i < 2 * SCRIPT_FRAMES; i++)
		if (!cpython_step(&layout->cpython, &at, script, remote_word, memory))
			break;
	script->is_cut = at.frame != 0;
}

static struct vm *open_vm(struct space *space)
{
	uint64_t runtime = space_find_export_of(space, MODULES, "_PyRuntime");
	struct cpython *python = runtime ? g_new0(struct cpython, 1) : NULL;

	if (!python)
		return NULL;
	python->vm.interpreter = space_data_module(space, runtime);
	python->runtime = runtime;
	python->code_type = space_find_export_of(space, MODULES, "PyCode_Type");
	return &python->vm;
}

const struct vm_reader cpython_reader = {
	.kind = VM_CPYTHON,
	.open = open_vm,
	.destroy = destroy,
	.find_layout = find_layout,
	.read_script = read_script,
	.interpreter_function = "_PyEval_EvalFrameDefault",
	.name_script_frame = cpython_name_frame,
};
