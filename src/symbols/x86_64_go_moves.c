/* Sorts what Zydis decodes into the moves of go_moves.h. */
#include <Zydis/Zydis.h>
#include <stdbool.h>

#include "symbols/arch.h"
#include "symbols/go_moves.h"

#define NO_REGISTER UINT8_MAX
#define WORD_BITS 64
#define ATOMIC_BITS 32

static uint8_t number_of(ZydisRegister part)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);

	if (whole == ZYDIS_REGISTER_RSP)
		return GO_BASE_STACK;
	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
		       ? whole - ZYDIS_REGISTER_RAX
		       : NO_REGISTER;
}

static uint8_t pointer_in(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == WORD_BITS
		       ? number_of(operand->reg.value)
		       : NO_REGISTER;
}

/* Sets the move's base and offset, if the operand is memory with no index. */
static bool locate(const ZydisDecodedOperand *operand, uint64_t next, struct go_move *move)
{
	bool is_fixed;

	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index)
		return false;
	is_fixed = operand->mem.base == ZYDIS_REGISTER_RIP;
	move->base = is_fixed ? GO_BASE_NONE : number_of(operand->mem.base);
	move->offset = (int32_t)(operand->mem.disp.value + (is_fixed ? next : 0));
	return move->base != NO_REGISTER;
}

static struct go_move decode_to_register(ZydisMnemonic mnemonic, uint8_t to,
					 const ZydisDecodedOperand *from, uint64_t next)
{
	struct go_move move = { GO_MOVE_ADDRESS, .reg = to, .base = pointer_in(from) };

	if (mnemonic == ZYDIS_MNEMONIC_CALL)
		return (struct go_move){ GO_MOVE_CALL, .reg = to };
	if (mnemonic == ZYDIS_MNEMONIC_ADD && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return (struct go_move){ GO_MOVE_ADDRESS, to, to, (int32_t)from->imm.value.s };
	if (mnemonic == ZYDIS_MNEMONIC_LEA && locate(from, next, &move))
		return move;
	if (mnemonic == ZYDIS_MNEMONIC_MOV && move.base != NO_REGISTER)
		return move;
	move.kind = GO_MOVE_LOAD;
	return mnemonic == ZYDIS_MNEMONIC_MOV && locate(from, next, &move) ? move
									   : (struct go_move){ 0 };
}

/* `moves` has the place in its first move already. */
static void decode_to_memory(const ZydisDecodedInstruction *decoded,
			     const ZydisDecodedOperand *operands, struct go_move moves[2])
{
	if (decoded->attributes & ZYDIS_ATTRIB_HAS_LOCK && operands->size == ATOMIC_BITS) {
		moves->kind = GO_MOVE_ATOMIC;
	} else if (decoded->mnemonic == ZYDIS_MNEMONIC_MOV &&
		   pointer_in(operands + 1) < GO_REGISTERS) {
		moves->kind = GO_MOVE_STORE;
		moves->reg = pointer_in(operands + 1);
	} else if (operands->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) {
		moves->kind = GO_MOVE_SPOIL;
		if (operands->size > WORD_BITS) {
			moves[1] = moves[0];
			moves[1].offset = (int32_t)((uint32_t)moves->offset + ARCH_WORD_BYTES);
		}
	}
}

struct go_moves go_moves_decode(const uint8_t *code, size_t size_bytes, uint64_t address)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = { 0 };
	ZydisDecodedInstruction decoded;
	struct go_moves result = { 0 };
	struct go_move *move = result.moves;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size_bytes, &decoded, operands)))
		return result;
	if (pointer_in(operands) < GO_REGISTERS)
		*move = decode_to_register(decoded.mnemonic, pointer_in(operands), operands + 1,
					   address + decoded.length);
	else if (locate(operands, address + decoded.length, move))
		decode_to_memory(&decoded, operands, move);
	if (move->kind == GO_MOVE_ADDRESS || move->kind == GO_MOVE_LOAD)
		return result;
	for (int i = 0; i < decoded.operand_count; i++) {
		uint8_t number = operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER
					 ? number_of(operands[i].reg.value)
					 : NO_REGISTER;

		if (number < GO_REGISTERS && operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			result.spoiled |= 1U << number;
	}
	return result;
}
