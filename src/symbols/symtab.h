/* Looks up a module's ELF symbols, in all the tables that it and its debug files have. */
#pragma once

#include "symbols/module.h"

void symtab_destroy(struct symtab *symtab);

/* The symbol whose extent holds the address, never a neighbour; or NULL. */
const struct symbol *symtab_function(struct module *module, uint64_t address);
const struct symbol *symtab_object(struct module *module, uint64_t address);
/* Returns an array of struct symbol, with one for each address. */
const GArray *symtab_list_functions(struct module *module);
/* True if only exported functions have names. */
bool symtab_is_stripped(struct module *module);

/* These read the module's own file and no other. */
bool symtab_find_export(struct module *module, const char *name, struct range *function);
bool symtab_find_own(struct module *module, const char *name, struct range *function);
bool symtab_find_private(struct module *module, const char *name, struct range *symbol);
const struct symbol *symtab_own_function(struct module *module, uint64_t address);
