/* A running CPython: the layout of its structures, and the names of its code. */
#pragma once

#include "runtimes/vm.h"

/* The offsets that only user space needs. */
struct cpython_offsets {
	uint16_t runtime_interpreters;
	uint16_t interpreter_threads;
	uint16_t interpreter_modules; /* 0 before 3.13, as are the next two */
	uint16_t state_size;
	uint16_t frame_slots;
	uint16_t state_next;
	uint16_t state_thread; /* its pthread_t */
	uint16_t object_type;
	uint16_t code_qualified_name;
	uint16_t code_lines;
	uint16_t code_instructions;
	uint16_t code_copies; /* of its instructions, one for each thread; or 0 */
	uint16_t bytes_size;
	uint16_t bytes_data;
	uint16_t string_length;
	uint16_t string_state;
	uint16_t string_state_shift; /* of its kind */
	uint16_t ascii_data;
	uint16_t unicode_data;
};

struct cpython {
	struct vm vm;
	uint32_t version; /* the 11 of 3.11 */
	uint64_t runtime;
	uint64_t code_type;
	struct cpython_offsets offsets;
	GHashTable *codes; /* see cpython_code.c; NULL until needed */
};

extern const struct vm_reader cpython_reader;

/* Returns the text of a str, to be freed, or NULL. */
char *cpython_read_string(const struct cpython *python, uint64_t string);
const struct frame *cpython_name_frame(struct vm *vm, const struct script_frame *frame);

/* The index of the instruction that a frame is at. */
int32_t cpython_instruction_of(const struct cpython *python, const struct script_frame *frame);
/* The line of the instruction at this position in a frame; 0 if it has none. */
uint32_t cpython_line_at(uint32_t version, const uint8_t *table, size_t size_bytes,
			 uint32_t first_line, int32_t instruction);
