/* Says where a module's calls through its PLT and GOT lead. */
#pragma once

#include "symbols/module.h"

struct import {
	uint64_t slot;
	const char *name; /* the symbol that the dynamic linker looks up; or NULL, and then */
	uint64_t address; /* a function of the module's own */
};

void imports_destroy(struct imports *imports);
/* NULL for a slot that the program itself may change, such as a function pointer. */
const struct import *imports_at_slot(struct module *module, uint64_t slot);
bool imports_is_stub(struct module *module, uint64_t address);
/* The slot by which the code at this address may reach the dynamic linker's resolver, or 0. */
uint64_t imports_resolver_slot(struct module *module, uint64_t address);
/* What the PLT stub at this address jumps to, or NULL. */
const struct import *imports_at_stub(struct module *module, uint64_t address);
