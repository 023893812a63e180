/*
 * Decodes the moves of go_moves.h, from the encodings in Arm's manual. Register 31 is the stack
 * pointer as a base, and zero elsewhere.
 */
#include <stdbool.h>
#include <string.h>

#include "symbols/arch.h"
#include "symbols/go_moves.h"

#define PAGE_BYTES 4096

static uint32_t field(uint32_t word, int low, int bits)
{
	return word >> low & ((1U << bits) - 1);
}

static int32_t signed_field(uint32_t word, int low, int bits)
{
	return (int32_t)(word << (32 - low - bits)) >> (32 - bits);
}

static struct go_moves only(struct go_move move)
{
	return move.reg < GO_REGISTERS ? (struct go_moves){ .moves = { move } }
				       : (struct go_moves){ 0 };
}

/* One word of a load or a store. */
static struct go_move transfer(uint32_t word, uint8_t reg, int32_t offset)
{
	bool loads = field(word, 22, 1), is_pointer = !field(word, 26, 1) && reg < GO_REGISTERS;
	struct go_move move = { GO_MOVE_NONE, reg, field(word, 5, 5), offset };

	if (is_pointer)
		move.kind = loads ? GO_MOVE_LOAD : GO_MOVE_STORE;
	else if (!loads)
		move.kind = GO_MOVE_SPOIL;
	return move;
}

/* A load into the base must come last. */
static struct go_moves pair(uint32_t word)
{
	int32_t offset = signed_field(word, 15, 7) * ARCH_WORD_BYTES;
	struct go_move first = transfer(word, field(word, 0, 5), offset);
	struct go_move second = transfer(word, field(word, 10, 5), offset + ARCH_WORD_BYTES);

	return first.reg == first.base ? (struct go_moves){ .moves = { second, first } }
				       : (struct go_moves){ .moves = { first, second } };
}

/* For the loads and stores that have no move. It may name too many. */
static uint32_t spoiled_by_transfer(uint32_t word)
{
	uint32_t first = 1U << field(word, 0, 5), base = 1U << field(word, 5, 5);
	bool is_vector = field(word, 26, 1);

	if ((word & 0x3f000000) == 0x08000000) /* exclusive, ordered, or compare-and-swap */
		return (field(word, 22, 1) && !field(word, 21, 1) ? first : 0) |
		       1U << field(word, 16, 5);
	if ((word & 0x38000000) == 0x28000000) /* a pair */
		return (field(word, 22, 1) && !is_vector ? first | 1U << field(word, 10, 5) : 0) |
		       (field(word, 23, 1) ? base : 0);
	if ((word & 0x3f200c00) == 0x38200000) /* atomic arithmetic */
		return first;
	return (field(word, 22, 2) && !is_vector ? first : 0) |
	       ((word & 0x3b200400) == 0x38000400 ? base : 0);
}

static struct go_moves decode_transfer(uint32_t word)
{
	uint8_t reg = field(word, 0, 5);
	struct go_moves result = { .spoiled = spoiled_by_transfer(word) };

	if ((word & 0xff800000) == 0xf9000000) /* LDR, STR */
		return (struct go_moves){ .moves = { transfer(word, reg,
							      (int32_t)field(word, 10, 12) *
								      ARCH_WORD_BYTES) } };
	if ((word & 0xffa00c00) == 0xf8000000) /* LDUR, STUR */
		return (struct go_moves){ .moves = { transfer(word, reg,
							      signed_field(word, 12, 9)) } };
	if ((word & 0xff800000) == 0xa9000000) /* LDP, STP */
		return pair(word);
	if ((word & 0xfffffc00) == 0x885ffc00 || /* LDAXR */
	    (word & 0xffe0fc00) == 0x88e0fc00 || /* CASAL */
	    (word & 0xffe0fc00) == 0xb8e00000)	 /* LDADDAL */
		result.moves[0] = (struct go_move){ GO_MOVE_ATOMIC, .base = field(word, 5, 5) };
	return result;
}

struct go_moves go_moves_decode(const uint8_t *code, size_t size_bytes, uint64_t address)
{
	uint32_t word = 0, amount;
	uint8_t to, from;

	if (size_bytes < sizeof(word))
		return (struct go_moves){ 0 };
	memcpy(&word, code, sizeof(word));
	to = field(word, 0, 5);
	from = field(word, 5, 5);
	if ((word & 0x9f000000) == 0x90000000) { /* ADRP */
		amount = (field(word, 5, 19) << 2 | field(word, 29, 2)) * PAGE_BYTES;
		return only((struct go_move){ GO_MOVE_ADDRESS, to, GO_BASE_NONE,
					      (int32_t)(address - address % PAGE_BYTES + amount) });
	}
	if ((word & 0xbf800000) == 0x91000000) { /* ADD and SUB of a constant */
		amount = field(word, 10, 12) << 12 * field(word, 22, 1);
		return only((struct go_move){ GO_MOVE_ADDRESS, to, from,
					      (int32_t)(field(word, 30, 1) ? -amount : amount) });
	}
	if ((word & 0xffe0ffe0) == 0xaa0003e0 && field(word, 16, 5) < GO_REGISTERS) /* MOV */
		return only((struct go_move){ GO_MOVE_ADDRESS, to, field(word, 16, 5), 0 });
	if ((word & 0xfffffc1f) == 0xd63f0000) /* BLR */
		return only((struct go_move){ GO_MOVE_CALL, .reg = from });
	if ((word & 0x0a000000) == 0x08000000)
		return decode_transfer(word);
	/* Branches, system instructions and conditional comparisons have no destination. */
	if ((word & 0x1c000000) == 0x14000000 || (word & 0x1fe00000) == 0x1a400000)
		return (struct go_moves){ 0 };
	return (struct go_moves){ .spoiled = 1U << to };
}
