/*
 * How Go's compiler moves pointers between registers and memory. x86_64_go_moves.c and
 * arm64_go_moves.c decode that much of an instruction, so that a pointer can be followed.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Registers have the machine's own numbers, by which Go's first argument is in register 0. */
#define GO_FIRST_ARGUMENT 0
#define GO_REGISTERS 31
/* A base may also be one of these. */
#define GO_BASE_STACK 31
#define GO_BASE_NONE 32

struct go_move {
	enum {
		GO_MOVE_NONE,
		GO_MOVE_ADDRESS, /* reg = base + offset */
		GO_MOVE_LOAD,	 /* reg = *(base + offset) */
		GO_MOVE_STORE,	 /* *(base + offset) = reg */
		GO_MOVE_SPOIL,	 /* *(base + offset) gets something else */
		GO_MOVE_ATOMIC,	 /* begins to swap, or to add to, the 32 bits at base + offset */
		GO_MOVE_CALL,	 /* calls the address in reg */
	} kind;
	uint8_t reg;
	uint8_t base;
	int32_t offset;
};

struct go_moves {
	struct go_move moves[2];
	uint32_t spoiled; /* a bit for each register that gets something else, after the moves */
};

struct go_moves go_moves_decode(const uint8_t *code, size_t size_bytes, uint64_t address);
