/*
 * Works out what a small function of a live process would return, without running it there. It is
 * for lookups in tables that have no symbol. The function may only compute, branch and read memory.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct evaluation {
	uint32_t tid;
	uint64_t function; /* its address */
	uint64_t arguments[2];
};

/* False if it does anything else, runs for long, or reads what cannot be read. */
bool evaluate_call(const struct evaluation *call, uint64_t *result);
