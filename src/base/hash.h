/* Hashes a text into 64 bits, which is wide enough for the hash to stand for the text. */
#pragma once

#include <stdint.h>

#include "bpf/abi.h"

/* NULL differs from every text. */
static inline uint64_t hash_text(uint64_t hash, const char *text)
{
	for (const char *at = text; at && *at; at++)
		hash = hash_mix(hash, (unsigned char)*at);
	return hash_mix(hash, text ? UINT8_MAX + 1 : UINT8_MAX + 2);
}
