/*
 * Names a Python frame by its code object. That may have been freed since the frame was seen, so
 * the frame carries a hash of its name, file and line, and a code object that does not match is
 * unknown. Code objects are cached by their address and that hash.
 */
#include "runtimes/cpython/cpython_files.h"
#include "runtimes/cpython/cpython_vm.h"

#define MODULE "[python]"
#define MOST_CODES 65536
#define MOST_NAME_LENGTH 1024
#define MOST_TABLE_BYTES (1 << 20)
#define MOST_COPIES 65536
#define INSTRUCTION_BYTES 2

struct code {
	char *function;
	char *file;
	uint32_t first_line;
	GByteArray *lines;
	bool is_library;
};

static void code_destroy(void *data)
{
	struct code *code = data;

	g_free(code->function);
	g_free(code->file);
	g_byte_array_unref(code->lines);
	g_free(code);
}

/* A string's state has the bytes of each character, and then these two bits. */
#define STATE_WIDTH 0x7
#define STATE_COMPACT 0x8
#define STATE_ASCII 0x10

char *cpython_read_string(const struct cpython *python, uint64_t string)
{
	const struct cpython_offsets *offsets = &python->offsets;
	struct remote *memory = python->vm.memory;
	uint64_t state = remote_number(memory, string + offsets->string_state, 4) >>
			 offsets->string_state_shift;
	uint64_t length = remote_word(memory, string + offsets->string_length);
	uint64_t data =
		string + (state & STATE_ASCII ? offsets->ascii_data : offsets->unicode_data);
	uint64_t width = state & STATE_WIDTH;
	GString *text;

	if (!(state & STATE_COMPACT) || !width || width > sizeof(gunichar))
		return NULL;
	text = g_string_new(NULL);
	for (uint64_t i = 0; i < MIN(length, MOST_NAME_LENGTH); i++) {
		gunichar character = remote_number(memory, data + i * width, width);

		g_string_append_unichar(text, character && g_unichar_validate(character) ? character
											 : 0xfffd);
	}
	return g_string_free(text, false);
}

static GByteArray *read_bytes(const struct cpython *python, uint64_t bytes)
{
	uint64_t size = remote_word(python->vm.memory, bytes + python->offsets.bytes_size);
	GByteArray *array =
		g_byte_array_set_size(g_byte_array_new(), size <= MOST_TABLE_BYTES ? size : 0);

	if (!remote_read(python->vm.memory, bytes + python->offsets.bytes_data, array->data,
			 array->len))
		g_byte_array_set_size(array, 0);
	return array;
}

static void note_hidden_locks(struct space *space, const char *file)
{
	if (cpython_file_matches("*/gevent/hub.py */eventlet/hubs/hub.py", file))
		space_warn_of_gap(
			space, GAP_UNSEEN,
			"the locks of gevent or eventlet, where a greenlet waits and no thread does.");
}

static struct code *read_code(const struct cpython *python, const struct script_frame *frame)
{
	const struct cpython_layout *layout = &python->vm.layout.cpython;
	const struct cpython_offsets *offsets = &python->offsets;
	struct remote *memory = python->vm.memory;
	uint64_t at = frame->code;
	struct code *code;

	if (remote_word(memory, at + offsets->object_type) != python->code_type ||
	    cpython_check(layout, at, remote_word, memory) != frame->check)
		return NULL;
	code = g_new0(struct code, 1);
	code->function =
		cpython_read_string(python, remote_word(memory, at + offsets->code_qualified_name));
	code->file = cpython_read_string(python, remote_word(memory, at + layout->code_file));
	code->first_line = remote_number(memory, at + layout->code_line, sizeof(code->first_line));
	code->lines = read_bytes(python, remote_word(memory, at + offsets->code_lines));
	code->is_library = cpython_file_is_library(code->file);
	note_hidden_locks(python->vm.space, code->file);
	return code;
}

static const struct code *code_of(struct cpython *python, const struct script_frame *frame)
{
	void *key = GSIZE_TO_POINTER(hash_mix(frame->code, frame->check));
	struct code *code;

	if (!python->codes)
		python->codes = g_hash_table_new_full(NULL, NULL, NULL, code_destroy);
	code = g_hash_table_lookup(python->codes, key);
	if (code)
		return code;
	if (g_hash_table_size(python->codes) == MOST_CODES)
		g_hash_table_remove_all(python->codes);
	code = read_code(python, frame);
	if (code)
		g_hash_table_insert(python->codes, key, code);
	return code;
}

/* Without the GIL, a thread runs a copy of the instructions: the nearest below the position. */
static uint32_t offset_in_copy(const struct cpython *python, const struct script_frame *frame)
{
	struct remote *memory = python->vm.memory;
	uint64_t copies = remote_word(memory, frame->code + python->offsets.code_copies);
	uint64_t count = MIN(remote_word(memory, copies), MOST_COPIES);
	uint32_t least = UINT32_MAX;

	for (uint64_t i = 1; i <= count; i++) {
		uint64_t copy = remote_word(memory, copies + i * sizeof(copy));

		if (copy)
			least = MIN(least, (uint32_t)(frame->code + frame->position - copy));
	}
	return least;
}

int32_t cpython_instruction_of(const struct cpython *python, const struct script_frame *frame)
{
	if (python->offsets.code_copies)
		return offset_in_copy(python, frame) / INSTRUCTION_BYTES;
	if (python->vm.layout.cpython.position_is_pointer)
		return (int32_t)(frame->position - python->offsets.code_instructions) /
		       INSTRUCTION_BYTES;
	return (int32_t)frame->position / (python->version == 9 ? INSTRUCTION_BYTES : 1);
}

const struct frame *cpython_name_frame(struct vm *vm, const struct script_frame *frame)
{
	struct cpython *python = (struct cpython *)vm;
	const struct code *code = code_of(python, frame);
	struct frame named = {
		.function = "[unknown]", .module = MODULE, .kind = FRAME_PYTHON, .plumbing = true
	};

	if (!code || !code->function)
		return vm_keep_frame(vm, named);
	/* From 3.13, a stub lies under each call of __init__. */
	if (!g_strcmp0(code->file, "__init__"))
		return NULL;
	named.function = code->function;
	named.file = code->file;
	named.plumbing = code->is_library;
	named.line = cpython_line_at(python->version, code->lines->data, code->lines->len,
				     code->first_line, cpython_instruction_of(python, frame));
	return vm_keep_frame(vm, named);
}
