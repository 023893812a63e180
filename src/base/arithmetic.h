/* Scales and compares times and counts, which are unsigned 64-bit numbers, without overflow. */
#pragma once

#include <stdint.h>

#define NS_PER_S 1000000000

/* value * part / whole, rounded down, without overflow; 0 if whole is 0. */
static inline uint64_t scale(uint64_t value, uint64_t part, uint64_t whole)
{
	return whole ? (uint64_t)((unsigned __int128)value * part / whole) : 0;
}

/* For comparison functions: the larger one comes first. */
static inline int descending(uint64_t a, uint64_t b)
{
	return (a < b) - (a > b);
}

static inline int ascending(uint64_t a, uint64_t b)
{
	return descending(b, a);
}
