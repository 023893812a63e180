/* Takes the bit fields out of an A64 instruction. */
#pragma once

#include <stdint.h>

#define INSTRUCTION_BYTES 4
#define FP 29
#define LINK 30
#define SP 31 /* as a base, and in sums with a constant; elsewhere the number means zero */

static inline uint32_t field(uint32_t word, unsigned int lowest, unsigned int bits)
{
	return word >> lowest & ((1U << bits) - 1);
}

static inline int64_t signed_field(uint32_t word, unsigned int lowest, unsigned int bits)
{
	int64_t sign = 1LL << (bits - 1);

	return (field(word, lowest, bits) ^ sign) - sign;
}

static inline unsigned int target_of(uint32_t word)
{
	return field(word, 0, 5);
}

static inline unsigned int source_of(uint32_t word)
{
	return field(word, 5, 5);
}

/* What an adrp at that address computes. */
static inline uint64_t page_of(uint32_t word, uint64_t address)
{
	return ((address >> 12) + signed_field(word, 5, 19) * 4 + field(word, 29, 2)) << 12;
}
