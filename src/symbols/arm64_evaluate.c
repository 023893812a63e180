/*
 * Interprets the few A64 instructions that a look-up in a table compiles to. evaluate.h says why.
 */
#include "symbols/arm64_fields.h"
#include "symbols/evaluate.h"
#include "target/peek.h"

#define MOST_STEPS 64

struct machine {
	uint32_t tid;
	uint64_t address; /* of the instruction at hand */
	uint64_t next;
	uint64_t registers[SP + 1]; /* the last stays zero, so a read from the stack fails */
	bool carry, zero, sign, overflow;
};

static uint64_t truncated(uint64_t value, unsigned int bits)
{
	return bits < 64 ? value & ((1ULL << bits) - 1) : value;
}

static uint64_t sign_extended(uint64_t value, unsigned int bits)
{
	uint64_t sign = 1ULL << (bits - 1);

	return (truncated(value, bits) ^ sign) - sign;
}

static unsigned int width_of(uint32_t word)
{
	return field(word, 31, 1) ? 64 : 32;
}

static void set_target(struct machine *machine, uint32_t word, uint64_t value, unsigned int bits)
{
	if (target_of(word) != SP)
		machine->registers[target_of(word)] = truncated(value, bits);
}

/* The second register, cut and extended as uxtb to sxtx say. */
static uint64_t extended_operand(const struct machine *machine, uint32_t word)
{
	uint64_t value = machine->registers[field(word, 16, 5)];
	unsigned int bits = 8 << field(word, 13, 2);

	return field(word, 15, 1) ? sign_extended(value, bits) : truncated(value, bits);
}

static void add(struct machine *machine, uint32_t word, uint64_t operand)
{
	unsigned int bits = width_of(word), subtracts = field(word, 30, 1);
	uint64_t a = truncated(machine->registers[source_of(word)], bits);
	uint64_t b = truncated(subtracts ? ~operand : operand, bits);
	uint64_t result = truncated(a + b + subtracts, bits);

	if (field(word, 29, 1)) {
		machine->carry = subtracts ? result <= a : result < a;
		machine->overflow = (~(a ^ b) & (a ^ result)) >> (bits - 1) & 1;
		machine->zero = !result;
		machine->sign = result >> (bits - 1);
	}
	set_target(machine, word, result, bits);
}

/* The lowest bit of a condition negates it. */
static bool holds(const struct machine *machine, unsigned int condition)
{
	bool is_at_least = machine->sign == machine->overflow;
	const bool tests[] = { machine->zero,
			       machine->carry,
			       machine->sign,
			       machine->overflow,
			       machine->carry && !machine->zero,
			       is_at_least,
			       is_at_least && !machine->zero,
			       !(condition & 1) };

	return tests[condition / 2] != (condition & 1);
}

/* Shifts and extensions by a constant are all moves of a field of bits. */
static void move_bits(struct machine *machine, uint32_t word)
{
	unsigned int right = field(word, 16, 6), highest = field(word, 10, 6),
		     bits = width_of(word);
	uint64_t value = machine->registers[source_of(word)];
	unsigned int length = highest + 1;

	if (highest >= right) {
		value >>= right;
		length -= right;
	}
	value = field(word, 30, 1) ? truncated(value, length) : sign_extended(value, length);
	set_target(machine, word, highest >= right ? value : value << (bits - right) % 64, bits);
}

static bool load(struct machine *machine, uint32_t word)
{
	unsigned int size = field(word, 30, 2);
	uint64_t offset = field(word, 24, 1)
				  ? (uint64_t)field(word, 10, 12) << size
				  : extended_operand(machine, word) << (field(word, 12, 1) * size);
	uint64_t value = 0;

	if (!peek_memory(machine->tid, machine->registers[source_of(word)] + offset, &value,
			 1U << size))
		return false;
	if (field(word, 23, 1))
		value = truncated(sign_extended(value, 8 << size), field(word, 22, 1) ? 32 : 64);
	set_target(machine, word, value, 64);
	return true;
}

static bool execute_jump(struct machine *machine, uint32_t word)
{
	bool is_taken;

	if ((word & 0xfc000000) == 0x14000000) { /* b */
		machine->next = machine->address + signed_field(word, 0, 26) * INSTRUCTION_BYTES;
		return true;
	}
	if ((word & 0xff000010) == 0x54000000) /* b.eq */
		is_taken = holds(machine, field(word, 0, 4));
	else if ((word & 0x7e000000) == 0x34000000) /* cbz */
		is_taken = (truncated(machine->registers[target_of(word)], width_of(word)) != 0) ==
			   field(word, 24, 1);
	else
		return false;
	if (is_taken)
		machine->next = machine->address + signed_field(word, 5, 19) * INSTRUCTION_BYTES;
	return true;
}

static bool execute(struct machine *machine, uint32_t word)
{
	uint64_t first = machine->registers[source_of(word)];
	uint64_t second = machine->registers[field(word, 16, 5)];
	unsigned int bits = width_of(word);

	if ((word & 0x9f000000) == 0x90000000) /* adrp */
		set_target(machine, word, page_of(word, machine->address), 64);
	else if ((word & 0x1f800000) == 0x11000000) /* add, sub and cmp: of a constant */
		add(machine, word, field(word, 10, 12) << (field(word, 22, 1) * 12));
	else if ((word & 0x1fe00000) == 0x0b000000) /* of a shifted register */
		add(machine, word, second << field(word, 10, 6));
	else if ((word & 0x1fe00000) == 0x0b200000) /* of an extended one */
		add(machine, word, extended_operand(machine, word) << field(word, 10, 3));
	else if ((word & 0x7fe0fc00) == 0x2a000000) /* orr, and so mov */
		set_target(machine, word, first | second, bits);
	else if ((word & 0x7fe00000) == 0x52800000) /* mov of a constant */
		set_target(machine, word, field(word, 5, 16), bits);
	else if ((word & 0x7fbf0000) == 0x12000000 && field(word, 22, 1) == (bits == 64) &&
		 field(word, 10, 6) < bits) /* and, with the lowest bits */
		set_target(machine, word, truncated(first, field(word, 10, 6) + 1), bits);
	else if ((word & 0x3f800000) == 0x13000000)
		move_bits(machine, word);
	else if ((word & 0x7fe00c00) == 0x1a800000) /* csel */
		set_target(machine, word, holds(machine, field(word, 12, 4)) ? first : second,
			   bits);
	else if (field(word, 22, 2) &&
		 ((word & 0x3f000000) == 0x39000000 || (word & 0x3f200c00) == 0x38200800))
		return load(machine, word);
	/* Hints, among them those that sign; and the keeping of a frame record. */
	else if ((word & 0xfffff01f) != 0xd503201f && (word & 0xfe007fff) != 0xa8007bfd)
		return execute_jump(machine, word);
	return true;
}

bool evaluate_call(const struct evaluation *call, uint64_t *result)
{
	struct machine machine = { .tid = call->tid,
				   .next = call->function,
				   .registers = { call->arguments[0], call->arguments[1] } };
	uint32_t word;

	for (int step = 0; step < MOST_STEPS; step++) {
		machine.address = machine.next;
		machine.next += INSTRUCTION_BYTES;
		if (!peek_memory(call->tid, machine.address, &word, sizeof(word)))
			return false;
		if ((word & 0xffff0000) == 0xd65f0000) { /* ret */
			*result = machine.registers[0];
			return true;
		}
		if (!execute(&machine, word))
			return false;
	}
	return false;
}
