#include "symbols/x86_64.h"

#include <string.h>

#define RSP 4
#define RBP 5
#define RIP 16
#define NO_REGISTER (-1)

/*
 * What follows each opcode, sixteen to a row:
 *   .  nothing        m  ModRM           b  8 bits         B  ModRM and 8 bits
 *   w  16 bits        z  16 or 32 bits   Z  ModRM and z    v  16, 32 or 64 bits
 *   d  32 bits        a  an address      e  24 bits        t, T  as B, Z for test; else as m
 *   p  (a prefix)     x  (not an instruction, or an escape to another map)
 */
static const char one_byte_forms[] = "mmmmbzxxmmmmbzxx"
				     "mmmmbzxxmmmmbzxx"
				     "mmmmbzpxmmmmbzpx"
				     "mmmmbzpxmmmmbzpx"
				     "pppppppppppppppp"
				     "................"
				     "xxxmppppzZbB...."
				     "bbbbbbbbbbbbbbbb"
				     "BZxBmmmmmmmmmmmm"
				     "..........x....."
				     "aaaa....bz......"
				     "bbbbbbbbvvvvvvvv"
				     "BBw.xxBZe.w..bx."
				     "mmmmxxx.mmmmmmmm"
				     "bbbbbbbbddxb...."
				     "p.pp..tT......mm";
static const char two_byte_forms[] = "mmmmx.....x.xm.B"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmxxxxmmmmmmmm"
				     "......x.xxxxxxxx"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "BBBBmmm.mmxxmmmm"
				     "dddddddddddddddd"
				     "mmmmmmmmmmmmmmmm"
				     "...mBmmm...mBmmm"
				     "mmmmmmmmmmBmmmmm"
				     "mmBmBBBm........"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm";

struct decoder {
	const uint8_t *code;
	size_t size_bytes;
	size_t at; /* may pass the end, where bytes read as zero */

	bool narrow_operand;
	bool narrow_address;
	bool no_track;
	uint8_t rex;
	unsigned int map; /* 0 for one-byte opcodes, 1 for those after 0f, and so on */
	bool vector;
	uint8_t opcode;

	int extension; /* ModRM's middle field, where it is part of the opcode */
	int reg;       /* the same, as a register */
	int rm;	       /* the other operand, if it is a register */
	int base;      /* else the parts of its address */
	bool indexed;
	int64_t displacement;
	int64_t immediate;
};

static uint8_t next_byte(struct decoder *d)
{
	size_t at = d->at++;

	return at < d->size_bytes ? d->code[at] : 0;
}

static int64_t next_signed(struct decoder *d, unsigned int size_bytes)
{
	uint64_t value = 0, sign = 1ULL << (size_bytes * 8 - 1);

	for (unsigned int i = 0; i < size_bytes; i++)
		value |= (uint64_t)next_byte(d) << (i * 8);
	return (int64_t)((value ^ sign) - sign);
}

static bool is_wide(const struct decoder *d)
{
	return d->rex & 8;
}

/* Reads the prefixes and the opcode, and returns the form of the rest. */
static char read_opcode(struct decoder *d)
{
	uint8_t byte;

	while (one_byte_forms[byte = next_byte(d)] == 'p') {
		d->narrow_operand |= byte == 0x66;
		d->narrow_address |= byte == 0x67;
		d->no_track |= byte == 0x3e;
		d->rex = (byte & 0xf0) == 0x40 ? byte : 0;
	}
	d->vector = byte == 0xc4 || byte == 0xc5 || byte == 0x62;
	if (d->vector) {
		d->map = byte == 0xc5 ? 1 : next_byte(d) & 7;
		d->at += byte == 0x62 ? 2 : 1;
		byte = next_byte(d);
	} else if (byte == 0x0f) {
		d->map = 1;
		byte = next_byte(d);
		if (byte == 0x38 || byte == 0x3a) {
			d->map = byte == 0x38 ? 2 : 3;
			byte = next_byte(d);
		}
	}
	d->opcode = byte;
	if (d->map == 0)
		return d->vector ? 'x' : one_byte_forms[byte];
	if (d->map == 1)
		return d->vector && two_byte_forms[byte] == 'x' ? 'm' : two_byte_forms[byte];
	return d->map == 3 ? 'B' : 'm';
}

static void read_modrm(struct decoder *d)
{
	uint8_t modrm = next_byte(d);
	int mode = modrm >> 6, low = modrm & 7, high = d->rex & 1 ? 8 : 0;
	bool has_sib = low == RSP;

	d->extension = modrm >> 3 & 7;
	d->reg = d->extension + (d->rex & 4 ? 8 : 0);
	if (mode == 3) {
		d->rm = low + high;
		return;
	}
	if (has_sib) {
		uint8_t sib = next_byte(d);

		d->indexed = (sib >> 3 & 7) != RSP || d->rex & 2;
		low = sib & 7;
	}
	if (mode == 0 && low == RBP) {
		d->base = has_sib ? NO_REGISTER : RIP;
		d->displacement = next_signed(d, 4);
		return;
	}
	d->base = low + high;
	if (mode)
		d->displacement = next_signed(d, mode == 1 ? 1 : 4);
}

static unsigned int immediate_bytes(const struct decoder *d, char form)
{
	unsigned int operand_bytes = d->narrow_operand && !is_wide(d) ? 2 : 4;

	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'd':
		return 4;
	case 'z':
	case 'Z':
		return operand_bytes;
	case 'v':
		return is_wide(d) ? 8 : operand_bytes;
	case 'a':
		return d->narrow_address ? 4 : 8;
	case 't':
		return d->extension < 2 ? 1 : 0;
	case 'T':
		return d->extension < 2 ? operand_bytes : 0;
	default:
		return 0;
	}
}

static struct instruction as(enum operation operation, int64_t value)
{
	return (struct instruction){ .operation = operation, .value = value };
}

/* Opcode ff. */
static struct instruction classify_indirect(const struct decoder *d, uint64_t next)
{
	bool slot = d->base == RIP;

	if (d->extension == 2)
		return as(slot ? OP_CALL_SLOT : OP_CALL_UNKNOWN, next + d->displacement);
	if (d->extension == 4 && slot)
		return as(OP_JUMP_SLOT, next + d->displacement);
	if (d->extension == 4 && (d->no_track || (d->indexed && d->base == NO_REGISTER)))
		return as(OP_JUMP_TABLE, 0);
	if (d->extension == 4)
		return as(OP_JUMP_UNKNOWN, 0);
	return d->extension == 6 ? as(OP_MOVE_SP, -ARCH_WORD_BYTES) : as(OP_OTHER, 0);
}

/* to = from + offset */
static struct instruction classify_copy(int to, int from, int64_t offset)
{
	if (to == RSP && from == RSP)
		return as(OP_MOVE_SP, offset);
	if (to == RSP)
		return as(from == RBP ? OP_SP_FROM_FP : OP_LOSE_SP, offset);
	return as(to == RBP && from == RSP ? OP_FP_FROM_SP : OP_OTHER, offset);
}

/* The 64-bit moves and sums with which compilers make and unmake frames. */
static struct instruction classify_arithmetic(const struct decoder *d)
{
	int base = d->indexed ? NO_REGISTER : d->base;
	bool fp_on_stack = d->reg == RBP && base == RSP;

	switch (d->opcode) {
	case 0x01: /* add */
	case 0x29: /* sub */
		if (d->rm == RSP)
			return as(OP_LOSE_SP, 0);
		return as(d->opcode == 0x01 && d->rm >= 0 ? OP_ADD_REGISTERS : OP_OTHER, 0);
	case 0x03:
	case 0x2b:
		return as(d->reg == RSP ? OP_LOSE_SP : OP_OTHER, 0);
	case 0x81:
	case 0x83:
		if (d->rm != RSP || d->extension == 7) /* cmp */
			return as(OP_OTHER, 0);
		if (d->extension == 0 || d->extension == 5) /* add, sub */
			return as(OP_MOVE_SP, d->extension ? -d->immediate : d->immediate);
		return as(OP_LOSE_SP, 0);
	case 0x89: /* mov */
		return fp_on_stack ? as(OP_SAVE_FP, d->displacement)
				   : classify_copy(d->rm, d->reg, 0);
	case 0x8b:
		return fp_on_stack ? as(OP_LOAD_FP, d->displacement)
				   : classify_copy(d->reg, d->rm, 0);
	case 0x8d: /* lea */
		return classify_copy(d->reg, base, d->displacement);
	default:
		return as(OP_OTHER, 0);
	}
}

static struct instruction classify_one_byte(const struct decoder *d, uint64_t next)
{
	bool is_fp = (d->opcode & 7) == RBP && !(d->rex & 1);

	switch (d->opcode) {
	case 0x50 ... 0x57:
		return as(is_fp ? OP_PUSH_FP : OP_MOVE_SP, -ARCH_WORD_BYTES);
	case 0x58 ... 0x5f:
		return as(is_fp ? OP_POP_FP : OP_MOVE_SP, ARCH_WORD_BYTES);
	case 0x68:
	case 0x6a:
	case 0x9c:
		return as(OP_MOVE_SP, -ARCH_WORD_BYTES);
	case 0x8f:
	case 0x9d:
		return as(OP_MOVE_SP, ARCH_WORD_BYTES);
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return as(OP_BRANCH, next + d->immediate);
	case 0xc2:
	case 0xc3:
		return as(OP_RETURN, 0);
	case 0xc9:
		return as(OP_LEAVE, 0);
	case 0xcc:
	case 0xf4:
		return as(OP_TRAP, 0);
	case 0xe8:
		return as(OP_CALL, next + d->immediate);
	case 0xe9:
	case 0xeb:
		return as(OP_JUMP, next + d->immediate);
	case 0xff:
		return classify_indirect(d, next);
	default:
		return is_wide(d) ? classify_arithmetic(d) : as(OP_OTHER, 0);
	}
}

static struct instruction classify(const struct decoder *d, uint64_t next)
{
	if (d->map == 0)
		return classify_one_byte(d, next);
	if (d->map != 1 || d->vector)
		return as(OP_OTHER, 0);
	switch (d->opcode) {
	case 0x05:
		return as(OP_SYSCALL, 0);
	case 0x0b:
		return as(OP_TRAP, 0);
	case 0x1e:
		return as(OP_LANDING_PAD, 0);
	case 0x80 ... 0x8f:
		return as(OP_BRANCH, next + d->immediate);
	default:
		return as(OP_OTHER, 0);
	}
}

bool arch_decode(const uint8_t *code, size_t size_bytes, uint64_t address,
		 struct instruction *instruction)
{
	struct decoder d = {
		.code = code,
		.size_bytes = size_bytes < ARCH_MAX_INSTRUCTION_BYTES ? size_bytes
								      : ARCH_MAX_INSTRUCTION_BYTES,
		.reg = NO_REGISTER,
		.rm = NO_REGISTER,
		.base = NO_REGISTER,
	};
	char form = read_opcode(&d);
	unsigned int trailing_bytes;

	if (strchr("mBZtT", form))
		read_modrm(&d);
	trailing_bytes = immediate_bytes(&d, form);
	if (trailing_bytes)
		d.immediate = next_signed(&d, trailing_bytes);
	if (form == 'x' || d.at > d.size_bytes)
		return false;
	*instruction = classify(&d, address + d.at);
	instruction->size_bytes = d.at;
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
