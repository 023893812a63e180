/* Reads a module's call frame information (CFI), from .eh_frame and .debug_frame. */
#pragma once

#include "symbols/module.h"

void cfi_destroy(struct cfi *cfi);
/* False if there is none for this address. What no rule can express is RULE_CUT. */
bool cfi_rule(struct module *module, uint64_t address, struct rule *rule);
/* The extent of the function at an address, which survives stripping. */
bool cfi_function(struct module *module, uint64_t address, struct range *function);
