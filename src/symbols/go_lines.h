/*
 * Gives files, lines and inlined functions from Go's own table, which even a stripped program has.
 */
#pragma once

#include "symbols/go_code.h"
#include "symbols/module.h"

/* Appends the functions that are inlined at the address, then `frame`. False if it is not Go's. */
bool go_lines_expand(struct module *module, uint64_t address, struct frame frame, GArray *frames);
/* Describes an address in the file, with no `bias` or `callee`. False if it is not Go's. */
bool go_lines_locate(struct module *module, uint64_t address, struct go_place *place);
