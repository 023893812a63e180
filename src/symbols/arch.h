/*
 * All that user space knows of the architecture: the kernel's entry points, and as much of the
 * machine code as it takes to follow calls, jumps and the stack pointer.
 */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __aarch64__
#include "symbols/arm64.h"
#else
#include "symbols/x86_64.h"
#endif

#define ARCH_WORD_BYTES 8

enum operation {
	OP_OTHER,
	OP_LANDING_PAD,
	OP_SYSCALL,
	OP_CALL,      /* to `value` */
	OP_CALL_SLOT, /* to the address stored at `value` */
	OP_CALL_UNKNOWN,
	OP_JUMP,
	OP_BRANCH, /* to `value`, or on */
	OP_JUMP_SLOT,
	OP_JUMP_TABLE, /* a switch */
	OP_JUMP_UNKNOWN,
	OP_ADD_REGISTERS, /* before OP_JUMP_UNKNOWN, the mark of a position-independent switch */
	OP_RETURN,
	OP_TRAP,
	OP_MOVE_SP,    /* sp += value */
	OP_LOSE_SP,    /* sp changes by an amount that is not known */
	OP_PUSH_FP,    /* sp += value, then *sp = fp */
	OP_POP_FP,     /* fp = *sp, then sp += value */
	OP_SAVE_FP,    /* *(sp + value) = fp */
	OP_LOAD_FP,    /* fp = *(sp + value) */
	OP_FP_FROM_SP, /* fp = sp + value */
	OP_SP_FROM_FP, /* sp = fp + value */
	OP_LEAVE,      /* sp = fp, then OP_POP_FP */
};

enum link_use {
	LINK_KEPT,
	LINK_SAVED,
	LINK_LOADED,
};

struct instruction {
	enum operation operation;
	uint32_t size_bytes;
	int64_t value;
	enum link_use link;
	int32_t link_offset;	/* of that, from sp as it was before */
	uint64_t variable;	/* the fixed address of the memory that it uses, or 0 */
	int64_t displacement;	/* the constant that it adds to a register, to make an address */
	uint8_t kept_arguments; /* how many of the first two it leaves alone */
	bool stores;
	bool refuses_probes;
	bool is_emulated; /* by the kernel, under a probe */
};

/* Whether the instruction after it may be the next to run. */
static inline bool instruction_goes_on(const struct instruction *instruction)
{
	enum operation operation = instruction->operation;

	return operation != OP_JUMP && operation != OP_JUMP_SLOT && operation != OP_JUMP_TABLE &&
	       operation != OP_JUMP_UNKNOWN && operation != OP_RETURN && operation != OP_TRAP;
}

/* False if the bytes are not a whole instruction. */
bool arch_decode(const uint8_t *code, size_t size_bytes, uint64_t address,
		 struct instruction *instruction);
/* The OP_CALL or OP_CALL_SLOT that the bytes before a return address look like. */
bool arch_decode_call(const uint8_t code[ARCH_CALL_BYTES], uint64_t return_address,
		      struct instruction *instruction);
/* Whether the code is the trampoline that a signal handler returns to. */
bool arch_is_signal_return(const uint8_t *code, size_t size_bytes);

/* What an instruction does, as far as that tells a loop that waits from one that works. */
struct effect {
	bool is_pause;	    /* a hint to the CPU that this is a spin */
	bool is_swap;	    /* an atomic exchange, test-and-set or compare-and-swap */
	bool is_compared;   /* that is a compare-and-swap */
	bool is_ticket;	    /* an atomic addition that gives what was there before */
	bool is_work;	    /* arithmetic but for counting, or another store than to the stack */
	bool loads;	    /* from outside the stack */
	uint32_t written;   /* a bit for each register */
	uint32_t addresses; /* likewise, for those that make the address of its load */
};

struct effect arch_effect(const uint8_t *code, size_t size_bytes);

#define ARCH_LOCK_ATTEMPT_BYTES 48

/*
 * Whether the code begins with a test-and-set, or a compare-and-swap from a constant. An atomic
 * store does not test what it replaced, and a lock-free queue swaps from what it has read.
 */
bool arch_begins_lock_attempt(const uint8_t *code, size_t size_bytes);
