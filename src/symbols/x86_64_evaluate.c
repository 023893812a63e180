/*
 * Interprets the few x86-64 instructions that a look-up in a table compiles to. evaluate.h says
 * why.
 */
#include <Zydis/Zydis.h>

#include "symbols/evaluate.h"
#include "target/peek.h"

#define MOST_STEPS 64
#define REGISTERS 16
#define CONDITION_MASK 0xf

struct machine {
	uint32_t tid;
	uint64_t next; /* the address after the instruction at hand */
	uint64_t registers[REGISTERS];
	bool carry, zero, sign, overflow;
	bool has_failed;
};

static uint64_t truncated(uint64_t value, unsigned int bits)
{
	return bits < 64 ? value & ((1ULL << bits) - 1) : value;
}

static bool is_negative(uint64_t value, unsigned int bits)
{
	return value >> (bits - 1) & 1;
}

static uint64_t sign_extended(uint64_t value, unsigned int bits)
{
	return is_negative(value, bits) ? value | ~truncated(~0ULL, bits) : value;
}

static uint64_t *register_at(struct machine *machine, ZydisRegister name)
{
	unsigned int index = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) -
			     ZYDIS_REGISTER_RAX;

	machine->has_failed |=
		index >= REGISTERS || (name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH);
	return &machine->registers[index % REGISTERS];
}

static uint64_t address_of(struct machine *machine, const ZydisDecodedOperand *operand)
{
	uint64_t address = operand->mem.disp.value;

	if (operand->mem.base == ZYDIS_REGISTER_RIP)
		address += machine->next;
	else if (operand->mem.base)
		address += *register_at(machine, operand->mem.base);
	if (operand->mem.index)
		address += *register_at(machine, operand->mem.index) * operand->mem.scale;
	return address;
}

/* An immediate is already extended to 64 bits. */
static uint64_t load(struct machine *machine, const ZydisDecodedOperand *operand)
{
	uint64_t value = 0;

	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return operand->imm.value.u;
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return truncated(*register_at(machine, operand->reg.value), operand->size);
	machine->has_failed |=
		operand->size > 64 || operand->mem.segment == ZYDIS_REGISTER_FS ||
		!peek_memory(machine->tid, address_of(machine, operand), &value, operand->size / 8);
	return value;
}

static void store(struct machine *machine, const ZydisDecodedOperand *operand, uint64_t value)
{
	uint64_t *target;

	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER) {
		machine->has_failed = true;
		return;
	}
	target = register_at(machine, operand->reg.value);
	*target = truncated(value, operand->size) |
		  (operand->size < 32 ? *target & ~truncated(~0ULL, operand->size) : 0);
}

/* Sets the flags, and returns the result. */
static uint64_t compute(struct machine *machine, ZydisMnemonic mnemonic,
			const ZydisDecodedOperand *operands)
{
	unsigned int bits = operands[0].size;
	uint64_t a = load(machine, &operands[0]), b = truncated(load(machine, &operands[1]), bits);
	uint64_t result = mnemonic == ZYDIS_MNEMONIC_XOR ? a ^ b : a & b;

	machine->carry = machine->overflow = false;
	if (mnemonic == ZYDIS_MNEMONIC_ADD) {
		result = truncated(a + b, bits);
		machine->carry = result < a;
		machine->overflow = is_negative(~(a ^ b) & (a ^ result), bits);
	} else if (mnemonic == ZYDIS_MNEMONIC_SUB || mnemonic == ZYDIS_MNEMONIC_CMP) {
		result = truncated(a - b, bits);
		machine->carry = a < b;
		machine->overflow = is_negative((a ^ b) & (a ^ result), bits);
	}
	machine->zero = !result;
	machine->sign = is_negative(result, bits);
	return result;
}

/* The low bits of a conditional opcode choose a test, and the lowest negates it. */
static bool holds(struct machine *machine, unsigned int opcode)
{
	const unsigned int parity = 5, test = (opcode & CONDITION_MASK) / 2;
	bool is_less = machine->sign != machine->overflow;
	const bool tests[] = { machine->overflow, machine->carry,
			       machine->zero,	  machine->carry || machine->zero,
			       machine->sign,	  false,
			       is_less,		  is_less || machine->zero };

	machine->has_failed |= test == parity;
	return tests[test] != (opcode & 1);
}

static void execute_conditional(struct machine *machine, const ZydisDecodedInstruction *decoded,
				const ZydisDecodedOperand *operands)
{
	unsigned int family = decoded->opcode & ~CONDITION_MASK;

	if (decoded->meta.category == ZYDIS_CATEGORY_CMOV)
		store(machine, &operands[0],
		      load(machine, &operands[holds(machine, decoded->opcode)]));
	else if (decoded->meta.category != ZYDIS_CATEGORY_COND_BR ||
		 (family != 0x70 && family != 0x80))
		machine->has_failed = true;
	else if (holds(machine, decoded->opcode))
		machine->next += operands[0].imm.value.u;
}

static void execute(struct machine *machine, const ZydisDecodedInstruction *decoded,
		    const ZydisDecodedOperand *operands)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
	case ZYDIS_MNEMONIC_ENDBR64:
	/* These keep a frame pointer. There is no stack, so a read from it fails. */
	case ZYDIS_MNEMONIC_PUSH:
		break;
	case ZYDIS_MNEMONIC_POP:
		machine->has_failed |= operands[0].reg.value != ZYDIS_REGISTER_RBP;
		break;
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
		store(machine, &operands[0], load(machine, &operands[1]));
		break;
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_CDQE:
		store(machine, &operands[0],
		      sign_extended(load(machine, &operands[1]), operands[1].size));
		break;
	case ZYDIS_MNEMONIC_LEA:
		store(machine, &operands[0], address_of(machine, &operands[1]));
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_XOR:
		store(machine, &operands[0], compute(machine, decoded->mnemonic, operands));
		break;
	case ZYDIS_MNEMONIC_CMP:
	case ZYDIS_MNEMONIC_TEST:
		compute(machine, decoded->mnemonic, operands);
		break;
	case ZYDIS_MNEMONIC_JMP:
		machine->has_failed |= operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE;
		machine->next += operands[0].imm.value.u;
		break;
	default:
		execute_conditional(machine, decoded, operands);
	}
}

bool evaluate_call(const struct evaluation *call, uint64_t *result)
{
	struct machine machine = { .tid = call->tid, .next = call->function };
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint8_t code[ZYDIS_MAX_INSTRUCTION_LENGTH];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	*register_at(&machine, ZYDIS_REGISTER_RDI) = call->arguments[0];
	*register_at(&machine, ZYDIS_REGISTER_RSI) = call->arguments[1];
	for (int step = 0; step < MOST_STEPS && !machine.has_failed; step++) {
		if (!peek_memory(call->tid, machine.next, code, sizeof(code)) ||
		    ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code, sizeof(code), &decoded,
						       operands)))
			return false;
		if (decoded.mnemonic == ZYDIS_MNEMONIC_RET) {
			*result = *register_at(&machine, ZYDIS_REGISTER_RAX);
			return true;
		}
		machine.next += decoded.length;
		execute(&machine, &decoded, operands);
	}
	return false;
}
