/*
 * Works out what a small function of a live process would return, without running it there. The
 * function may only compute, branch and read memory.
 *
 * PostgreSQL's locks are named this way, because its tables of names cannot be read directly. The
 * built-in names are in one array or in two, depending on the version, and the second begins at a
 * number that only the code has. The names that extensions register are on the heap, behind a
 * static variable, which a stripped server has no symbol for. A search for a table by the strings
 * that it points to would need to know each version, and would miss the extensions. The exported
 * function knows all of this, and so it is the one thing that needs no upkeep.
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
