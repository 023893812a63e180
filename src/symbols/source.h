/* Gives files, lines and inlined functions from a module's DWARF. */
#pragma once

#include "symbols/module.h"

/*
 * Appends the functions inlined at an address, innermost first, and then the function that holds
 * them. Each is a copy of `frame` with what DWARF adds; with no DWARF, `frame` alone is appended.
 */
void source_expand(struct module *module, uint64_t address, struct frame frame, GArray *frames);
