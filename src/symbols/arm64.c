/*
 * A64 instructions have one size and fixed fields, so masks tell the few that matter. Debian 12's
 * Capstone knows neither signed returns nor the atomic operations of Armv8.1.
 */
#include "symbols/arch.h"

#include <string.h>

#include "symbols/arm64_fields.h"

/* A load or a store of one or two registers, at a constant distance from a base. */
struct transfer {
	unsigned int base, registers[2], count;
	int64_t offset;
	int64_t base_change;
	bool loads;
	bool is_of_addresses; /* the registers are 64-bit, and general */
};

/* Beyond the end it is 0, which is no instruction. */
static uint32_t word_at(const uint8_t *code, size_t size_bytes, size_t index)
{
	uint32_t word = 0;

	if ((index + 1) * INSTRUCTION_BYTES <= size_bytes)
		memcpy(&word, code + index * INSTRUCTION_BYTES, sizeof(word));
	return word;
}

static struct instruction as(enum operation operation, int64_t value)
{
	return (struct instruction){ .operation = operation,
				     .size_bytes = INSTRUCTION_BYTES,
				     .value = value };
}

static struct instruction displacing(int64_t displacement)
{
	struct instruction result = as(OP_OTHER, 0);

	result.displacement = displacement;
	return result;
}

/* Both pairs and single registers number their ways of addressing so. */
static void set_distance(struct transfer *transfer, unsigned int way, int64_t distance)
{
	const unsigned int changes_after = 1, changes_before = 3;

	transfer->offset = way == changes_after ? 0 : distance;
	transfer->base_change = way == changes_after || way == changes_before ? distance : 0;
}

static bool decode_transfer(uint32_t word, struct transfer *transfer)
{
	unsigned int size = field(word, 30, 2);
	bool is_vector = field(word, 26, 1);

	*transfer = (struct transfer){ .base = source_of(word),
				       .registers = { target_of(word), field(word, 10, 5) },
				       .count = 1,
				       .loads = field(word, 22, 1),
				       .is_of_addresses = !is_vector && size == 3 };
	if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
		transfer->count = 2;
		transfer->is_of_addresses = !is_vector && size == 2;
		set_distance(transfer, field(word, 23, 2),
			     signed_field(word, 15, 7) * (4 << (is_vector ? size : size / 2)));
	} else if ((word & 0x3b200000) == 0x38000000) { /* ldr, str: a signed offset in bytes */
		set_distance(transfer, field(word, 10, 2), signed_field(word, 12, 9));
	} else if ((word & 0x3b000000) == 0x39000000) { /* the same, unsigned and scaled */
		transfer->offset = (int64_t)field(word, 10, 12) << size;
	} else {
		return false;
	}
	return true;
}

static struct instruction classify_stack_transfer(const struct transfer *transfer)
{
	struct instruction result =
		as(transfer->base_change ? OP_MOVE_SP : OP_OTHER, transfer->base_change);

	for (unsigned int i = 0; i < transfer->count && transfer->is_of_addresses; i++) {
		int64_t offset = transfer->offset + (int64_t)i * ARCH_WORD_BYTES;

		if (transfer->registers[i] == LINK) {
			result.link = transfer->loads ? LINK_LOADED : LINK_SAVED;
			result.link_offset = offset;
		} else if (transfer->registers[i] == FP && !transfer->base_change) {
			result.operation = transfer->loads ? OP_LOAD_FP : OP_SAVE_FP;
			result.value = offset;
		} else if (transfer->registers[i] == FP) {
			/* No compiler pushes it as the second of a pair. */
			result.operation = i		     ? OP_LOSE_SP
					   : transfer->loads ? OP_POP_FP
							     : OP_PUSH_FP;
		}
	}
	return result;
}

/* A 64-bit add or sub of a constant, which is also how sp is copied. */
static bool decode_sum(uint32_t word, int64_t *amount)
{
	*amount = (int64_t)field(word, 10, 12) << (field(word, 22, 1) ? 12 : 0);
	if (field(word, 30, 1))
		*amount = -*amount;
	return (word & 0xbf800000) == 0x91000000;
}

static struct instruction classify_sum(unsigned int to, unsigned int from, int64_t amount)
{
	if (to == SP && from == SP)
		return as(OP_MOVE_SP, amount);
	if (to == SP)
		return as(from == FP ? OP_SP_FROM_FP : OP_LOSE_SP, amount);
	return to == FP && from == SP ? as(OP_FP_FROM_SP, amount)
				      : displacing(from == SP ? 0 : amount);
}

/* br, blr and ret, with a signed address or without. */
static enum operation classify_indirect(uint32_t word)
{
	static const enum operation operations[] = { OP_JUMP_UNKNOWN, OP_CALL_UNKNOWN, OP_RETURN,
						     OP_TRAP };

	return (word & 0xfe9f0000) == 0xd61f0000 ? operations[field(word, 21, 2)] : OP_OTHER;
}

static struct instruction classify_flow(uint32_t word, uint64_t address)
{
	if ((word & 0x7c000000) == 0x14000000) /* b, bl */
		return as(field(word, 31, 1) ? OP_CALL : OP_JUMP,
			  address + signed_field(word, 0, 26) * INSTRUCTION_BYTES);
	if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) /* b.eq, cbz */
		return as(OP_BRANCH, address + signed_field(word, 5, 19) * INSTRUCTION_BYTES);
	if ((word & 0x7e000000) == 0x36000000) /* tbz */
		return as(OP_BRANCH, address + signed_field(word, 5, 14) * INSTRUCTION_BYTES);
	if ((word & 0xffe0001f) == 0xd4000001) /* svc */
		return as(OP_SYSCALL, 0);
	if ((word & 0xffe0001f) == 0xd4200000 || !field(word, 16, 16)) /* brk, udf */
		return as(OP_TRAP, 0);
	if ((word & 0xffffff3f) == 0xd503241f) /* bti */
		return as(OP_LANDING_PAD, 0);
	return as(classify_indirect(word), 0);
}

static struct instruction classify(uint32_t word, uint64_t address)
{
	struct transfer transfer;
	int64_t amount;

	if (decode_transfer(word, &transfer))
		return transfer.base == SP ? classify_stack_transfer(&transfer)
					   : displacing(transfer.offset);
	if (decode_sum(word, &amount))
		return classify_sum(target_of(word), source_of(word), amount);
	/* A sum with an extended register, or an `and` with a constant. */
	if (target_of(word) == SP &&
	    ((word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000))
		return as(OP_LOSE_SP, 0);
	if ((word & 0xff000000) == 0x8b000000)
		return as(OP_ADD_REGISTERS, 0);
	return classify_flow(word, address);
}

/* adrp gives a page, and the next instruction the place in it. A stub loads that, and jumps. */
static void join_address(const uint8_t *code, size_t size_bytes, uint64_t address,
			 struct instruction *instruction)
{
	const uint32_t authenticate = 0xd503219f; /* autia1716 */
	uint32_t first = word_at(code, size_bytes, 0), second = word_at(code, size_bytes, 1);
	uint64_t page = page_of(first, address);
	struct transfer transfer;
	size_t last = 3;
	int64_t amount;

	if ((first & 0x9f000000) != 0x90000000 || source_of(second) != target_of(first))
		return;
	if (decode_sum(second, &amount))
		instruction->variable = page + amount;
	if (!decode_transfer(second, &transfer))
		return;
	instruction->variable = page + transfer.offset;
	last += word_at(code, size_bytes, last) == authenticate;
	if (transfer.loads && decode_sum(word_at(code, size_bytes, 2), &amount) &&
	    amount == transfer.offset &&
	    word_at(code, size_bytes, last) == (0xd61f0000 | target_of(second) << 5)) {
		instruction->operation = OP_JUMP_SLOT;
		instruction->value = instruction->variable;
		instruction->size_bytes = (last + 1) * INSTRUCTION_BYTES;
	}
}

/* No argument is said to be kept, so a probe stays at its function's first instruction. */
bool arch_decode(const uint8_t *code, size_t size_bytes, uint64_t address,
		 struct instruction *instruction)
{
	if (size_bytes < INSTRUCTION_BYTES || address % INSTRUCTION_BYTES)
		return false;
	*instruction = classify(word_at(code, size_bytes, 0), address);
	join_address(code, size_bytes, address, instruction);
	return true;
}

bool arch_decode_call(const uint8_t code[ARCH_CALL_BYTES], uint64_t return_address,
		      struct instruction *instruction)
{
	return arch_decode(code, ARCH_CALL_BYTES, return_address - ARCH_CALL_BYTES, instruction) &&
	       instruction->operation == OP_CALL;
}

bool arch_is_signal_return(const uint8_t *code, size_t size_bytes)
{
	/* mov x8, #__NR_rt_sigreturn; svc #0 */
	return word_at(code, size_bytes, 0) == 0xd2801168 &&
	       word_at(code, size_bytes, 1) == 0xd4000001;
}

static bool tests_at_once(uint32_t next, unsigned int value)
{
	/* cbz and tbz, or cmp with a constant. */
	return ((next & 0x7c000000) == 0x34000000 && target_of(next) == value) ||
	       ((next & 0x7f80001f) == 0x7100001f && source_of(next) == value);
}

bool arch_begins_lock_attempt(const uint8_t *code, size_t size_bytes)
{
	uint32_t first = word_at(code, size_bytes, 0), next;

	if ((first & 0x3fa0fc00) == 0x38a08000) /* swpa */
		return true;
	if ((first & 0x3ffffc00) == 0x085ffc00) /* ldaxr */
		return tests_at_once(word_at(code, size_bytes, 1), target_of(first));
	if ((first & 0x7f800000) != 0x52800000) /* mov of a constant */
		return false;
	for (size_t i = 1; (next = word_at(code, size_bytes, i)); i++) {
		if ((next & 0x3fe07c00) == 0x08e07c00) /* casa */
			return field(next, 16, 5) == target_of(first);
		if (target_of(next) == target_of(first) || classify_flow(next, 0).operation)
			break;
	}
	return false;
}

/* Only the hints are known here, so a loop that has none passes for work. */
struct effect arch_effect(const uint8_t *code, size_t size_bytes)
{
	uint32_t word = word_at(code, size_bytes, 0);
	bool is_pause = word == 0xd503203f || word == 0xd503205f ||
			word == 0xd5033fdf; /* yield, wfe, isb */

	return (struct effect){ .is_pause = is_pause,
				.is_work = !is_pause && !classify_flow(word, 0).operation };
}
