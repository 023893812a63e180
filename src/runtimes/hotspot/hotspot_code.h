/* The code that a JVM has generated: how to unwind it, and which methods it is of. */
#pragma once

#include "runtimes/hotspot/hotspot_structs.h"

/* These are members of struct vm_reader. */
bool hotspot_explain_code(struct vm *vm, uint64_t frame, struct rule *rule, struct guard *guard);
bool hotspot_name_code(struct vm *vm, const struct code_address *place,
		       const struct code_address *callee, GPtrArray *frames);
