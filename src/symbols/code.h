/* Reads a module's machine code, to learn what none of its tables says. */
#pragma once

#include "symbols/module.h"
#include "symbols/arch.h"

bool code_decode(struct module *module, uint64_t address, struct instruction *instruction);
/* Whether the place is where a signal handler returns to. */
bool code_is_signal_return(const struct code_address *place);

/*
 * The rule of code without call frame information, from what it does to the stack: on its way from
 * the place to a return, or on its way from the function's entry to the place. A jump through
 * `resolver_slot` (0: none) is lazy binding's, and takes the resolver's arguments off the stack.
 */
bool code_rule_from_return(const struct code_address *place, uint64_t resolver_slot,
			   struct rule *rule);
bool code_rule_from_entry(const struct code_address *place, struct range function,
			  struct rule *rule);
