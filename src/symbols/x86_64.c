/* Zydis decodes each instruction, and this sorts it into the few operations that arch.h knows. */
#include "symbols/arch.h"

#include <Zydis/Zydis.h>
#include <string.h>

static struct instruction as(enum operation operation, int64_t value)
{
	return (struct instruction){ .operation = operation, .value = value };
}

static ZydisRegister register_of(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? operand->reg.value
							    : ZYDIS_REGISTER_NONE;
}

/* For memory at a fixed distance from a register. */
static ZydisRegister base_of(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !operand->mem.index
		       ? operand->mem.base
		       : ZYDIS_REGISTER_NONE;
}

static struct instruction classify_transfer(const ZydisDecodedInstruction *decoded,
					    const ZydisDecodedOperand *target, uint64_t next)
{
	bool is_call = decoded->mnemonic == ZYDIS_MNEMONIC_CALL;

	if (target->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return as(is_call ? OP_CALL : OP_JUMP, next + target->imm.value.u);
	if (base_of(target) == ZYDIS_REGISTER_RIP)
		return as(is_call ? OP_CALL_SLOT : OP_JUMP_SLOT, next + target->mem.disp.value);
	if (is_call)
		return as(OP_CALL_UNKNOWN, 0);
	if (decoded->attributes & ZYDIS_ATTRIB_HAS_NOTRACK ||
	    (target->type == ZYDIS_OPERAND_TYPE_MEMORY && target->mem.index && !target->mem.base))
		return as(OP_JUMP_TABLE, 0);
	return as(OP_JUMP_UNKNOWN, 0);
}

/* to = from + offset */
static struct instruction classify_copy(ZydisRegister to, ZydisRegister from, int64_t offset)
{
	if (to == ZYDIS_REGISTER_RSP && from == ZYDIS_REGISTER_RSP)
		return as(OP_MOVE_SP, offset);
	if (to == ZYDIS_REGISTER_RSP)
		return as(from == ZYDIS_REGISTER_RBP ? OP_SP_FROM_FP : OP_LOSE_SP, offset);
	if (to == ZYDIS_REGISTER_RBP && from == ZYDIS_REGISTER_RSP)
		return as(OP_FP_FROM_SP, offset);
	return as(OP_OTHER, 0);
}

static struct instruction classify_move(const ZydisDecodedOperand *to,
					const ZydisDecodedOperand *from)
{
	if (base_of(to) == ZYDIS_REGISTER_RSP && register_of(from) == ZYDIS_REGISTER_RBP)
		return as(OP_SAVE_FP, to->mem.disp.value);
	if (register_of(to) == ZYDIS_REGISTER_RBP && base_of(from) == ZYDIS_REGISTER_RSP)
		return as(OP_LOAD_FP, from->mem.disp.value);
	return classify_copy(register_of(to), register_of(from), 0);
}

static struct instruction classify_sum(bool adds, const ZydisDecodedOperand *to,
				       const ZydisDecodedOperand *from)
{
	bool of_addresses = register_of(to) && register_of(from) && to->size == 64;

	if (register_of(to) != ZYDIS_REGISTER_RSP)
		return as(adds && of_addresses ? OP_ADD_REGISTERS : OP_OTHER, 0);
	if (from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return as(OP_LOSE_SP, 0);
	return as(OP_MOVE_SP, adds ? from->imm.value.s : -from->imm.value.s);
}

static struct instruction classify(const ZydisDecodedInstruction *decoded,
				   const ZydisDecodedOperand *operands, uint64_t next)
{
	ZydisRegister first = register_of(operands);

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
	case ZYDIS_MNEMONIC_JMP:
		return classify_transfer(decoded, operands, next);
	case ZYDIS_MNEMONIC_RET:
		return as(OP_RETURN, 0);
	case ZYDIS_MNEMONIC_SYSCALL:
		return as(OP_SYSCALL, 0);
	case ZYDIS_MNEMONIC_ENDBR64:
		return as(OP_LANDING_PAD, 0);
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD2:
		return as(OP_TRAP, 0);
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		return as(first == ZYDIS_REGISTER_RBP ? OP_PUSH_FP : OP_MOVE_SP, -ARCH_WORD_BYTES);
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFQ:
		return as(first == ZYDIS_REGISTER_RBP ? OP_POP_FP : OP_MOVE_SP, ARCH_WORD_BYTES);
	case ZYDIS_MNEMONIC_LEAVE:
		return as(OP_LEAVE, ARCH_WORD_BYTES);
	case ZYDIS_MNEMONIC_MOV:
		return classify_move(operands, operands + 1);
	case ZYDIS_MNEMONIC_LEA:
		return classify_copy(first, base_of(operands + 1), operands[1].mem.disp.value);
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		return classify_sum(decoded->mnemonic == ZYDIS_MNEMONIC_ADD, operands,
				    operands + 1);
	default:
		break;
	}
	if (decoded->meta.category == ZYDIS_CATEGORY_COND_BR && decoded->raw.imm[0].is_relative)
		return as(OP_BRANCH, next + decoded->raw.imm[0].value.u);
	if (first == ZYDIS_REGISTER_RSP && operands->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
		return as(OP_LOSE_SP, 0);
	return as(OP_OTHER, 0);
}

static bool decode(const uint8_t *code, size_t size_bytes, ZydisDecodedInstruction *decoded,
		   ZydisDecodedOperand *operands)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size_bytes, decoded, operands));
}

static ZydisRegister whole_register_of(const ZydisDecodedOperand *operand)
{
	return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, register_of(operand));
}

/* As arch/x86/kernel/uprobes.c has it. */
static void judge_for_probes(struct instruction *instruction,
			     const ZydisDecodedInstruction *decoded,
			     const ZydisDecodedOperand *operands)
{
	instruction->refuses_probes = decoded->attributes & ZYDIS_ATTRIB_HAS_LOCK;
	instruction->is_emulated =
		instruction->operation == OP_JUMP || instruction->operation == OP_BRANCH ||
		(decoded->mnemonic == ZYDIS_MNEMONIC_PUSH && register_of(operands));
	instruction->kept_arguments = 2;
	for (const ZydisDecodedOperand *at = operands; at < operands + decoded->operand_count;
	     at++) {
		if (!(at->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		instruction->stores |= at->type == ZYDIS_OPERAND_TYPE_MEMORY;
		if (whole_register_of(at) == ZYDIS_REGISTER_RDI)
			instruction->kept_arguments = 0;
		if (whole_register_of(at) == ZYDIS_REGISTER_RSI && instruction->kept_arguments)
			instruction->kept_arguments = 1;
	}
}

bool arch_decode(const uint8_t *code, size_t size_bytes, uint64_t address,
		 struct instruction *instruction)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;

	if (!decode(code, size_bytes, &decoded, operands))
		return false;
	*instruction = classify(&decoded, operands, address + decoded.length);
	instruction->size_bytes = decoded.length;
	judge_for_probes(instruction, &decoded, operands);
	for (int i = 0; i < decoded.operand_count_visible; i++)
		if (base_of(&operands[i]) == ZYDIS_REGISTER_RIP)
			instruction->variable =
				address + decoded.length + operands[i].mem.disp.value;
		else if (base_of(&operands[i]) && base_of(&operands[i]) != ZYDIS_REGISTER_RSP)
			instruction->displacement = operands[i].mem.disp.value;
	return true;
}

bool arch_decode_call(const uint8_t code[ARCH_CALL_BYTES], uint64_t return_address,
		      struct instruction *instruction)
{
	if (code[0] == 0xff && code[1] == 0x15)
		return arch_decode(code, 6, return_address - 6, instruction);
	return code[1] == 0xe8 && arch_decode(code + 1, 5, return_address - 5, instruction);
}

bool arch_is_signal_return(const uint8_t *code, size_t size_bytes)
{
	/* mov $__NR_rt_sigreturn, %rax; syscall */
	static const uint8_t trampoline[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };

	return size_bytes >= sizeof(trampoline) && !memcmp(code, trampoline, sizeof(trampoline));
}

/* Whether the register's value is next used by a test or, if `by_swap`, by a compare-and-swap. */
static bool is_used(const uint8_t *code, size_t size_bytes, ZydisRegister value, bool by_swap)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction next;

	for (size_t at = 0; decode(code + at, size_bytes - at, &next, operands);
	     at += next.length) {
		bool is_test =
			next.mnemonic == ZYDIS_MNEMONIC_TEST || next.mnemonic == ZYDIS_MNEMONIC_CMP;

		if (next.mnemonic == ZYDIS_MNEMONIC_CMPXCHG)
			return by_swap;
		if (next.operand_count_visible && whole_register_of(operands) == value)
			return is_test && !by_swap;
		if (next.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
			break;
	}
	return false;
}

bool arch_begins_lock_attempt(const uint8_t *code, size_t size_bytes)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction first;
	bool is_constant;

	if (!decode(code, size_bytes, &first, operands) || first.operand_count_visible != 2)
		return false;
	if (first.mnemonic == ZYDIS_MNEMONIC_BTS)
		return first.attributes & ZYDIS_ATTRIB_HAS_LOCK;
	code += first.length;
	size_bytes -= first.length;
	if (first.mnemonic == ZYDIS_MNEMONIC_XCHG && operands->type == ZYDIS_OPERAND_TYPE_MEMORY)
		return is_used(code, size_bytes, whole_register_of(operands + 1), false);
	is_constant = first.mnemonic == ZYDIS_MNEMONIC_XOR
			      ? register_of(operands) == register_of(operands + 1)
			      : first.mnemonic == ZYDIS_MNEMONIC_MOV &&
					operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	return is_constant && whole_register_of(operands) == ZYDIS_REGISTER_RAX &&
	       is_used(code, size_bytes, ZYDIS_REGISTER_RAX, true);
}

static uint32_t bit_of(ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
		       ? 1U << (whole - ZYDIS_REGISTER_RAX)
		       : 0;
}

static bool only_moves_or_tests(const ZydisDecodedInstruction *decoded)
{
	ZydisInstructionCategory category = decoded->meta.category;

	return category == ZYDIS_CATEGORY_DATAXFER || category == ZYDIS_CATEGORY_LOGICAL ||
	       category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR ||
	       category == ZYDIS_CATEGORY_NOP || category == ZYDIS_CATEGORY_WIDENOP ||
	       category == ZYDIS_CATEGORY_SETCC || decoded->mnemonic == ZYDIS_MNEMONIC_CMP;
}

static bool only_counts(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands)
{
	ZydisMnemonic mnemonic = decoded->mnemonic;

	return mnemonic == ZYDIS_MNEMONIC_INC || mnemonic == ZYDIS_MNEMONIC_DEC ||
	       ((mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB) &&
		operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operands[1].imm.value.u == 1);
}

struct effect arch_effect(const uint8_t *code, size_t size_bytes)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	struct effect effect = { 0 };
	bool is_atomic;

	if (!decode(code, size_bytes, &decoded, operands))
		return effect;
	is_atomic = decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK ||
		    (decoded.mnemonic == ZYDIS_MNEMONIC_XCHG &&
		     operands->type == ZYDIS_OPERAND_TYPE_MEMORY);
	effect.is_pause = decoded.mnemonic == ZYDIS_MNEMONIC_PAUSE;
	effect.is_ticket = is_atomic && decoded.mnemonic == ZYDIS_MNEMONIC_XADD;
	effect.is_swap = is_atomic && (decoded.mnemonic == ZYDIS_MNEMONIC_XCHG ||
				       decoded.mnemonic == ZYDIS_MNEMONIC_CMPXCHG ||
				       decoded.mnemonic == ZYDIS_MNEMONIC_BTS);
	effect.is_compared = is_atomic && decoded.mnemonic == ZYDIS_MNEMONIC_CMPXCHG;
	effect.is_work = !effect.is_pause && !effect.is_swap && !only_moves_or_tests(&decoded) &&
			 !only_counts(&decoded, operands);
	for (const ZydisDecodedOperand *at = operands; at < operands + decoded.operand_count;
	     at++) {
		bool is_written = at->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

		effect.written |= is_written ? bit_of(register_of(at)) : 0;
		if (at->type != ZYDIS_OPERAND_TYPE_MEMORY || at->mem.base == ZYDIS_REGISTER_RSP ||
		    decoded.meta.category == ZYDIS_CATEGORY_WIDENOP ||
		    (at->mem.base == ZYDIS_REGISTER_RBP && at->mem.disp.value < 0))
			continue;
		effect.loads = true;
		effect.addresses |= bit_of(at->mem.base) | bit_of(at->mem.index);
		effect.is_work |= is_written && !effect.is_swap;
	}
	return effect;
}
