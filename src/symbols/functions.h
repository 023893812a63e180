/* Finds functions by name, and the places in them where probes can lie. */
#pragma once

#include "symbols/symbols.h"

#define FUNCTIONS_NEAREST 3

/* The modules in the order of their mapping, up to space_count_modules(). */
struct module *space_module(const struct space *space, uint32_t index);
/*
 * Maps a program that has yet to run, and the libraries that its loader would give it. For a
 * script, those are the shell's.
 */
void space_map_program(struct space *space, const char *path);

/* The descriptor of a native ELF file, which the module keeps; else -1. */
int module_code_file(struct module *module);
/* Returns a text that is equal for two modules only if they are the same file. */
const char *module_identity(const struct module *module);
/* The address of a function or variable that it exports or, if it is static, has; else 0. */
uint64_t module_find_own(struct module *module, const char *name);

/*
 * The file offset for a probe that sees the stack pointer, and the first `arguments` of a function,
 * as they were at its call.
 */
uint64_t functions_find_entry(struct module *module, uint64_t address, unsigned int arguments);
/* Adds the file offsets of its returns, and those of the code that it jumps to, unless listed. */
void functions_add_returns(struct module *module, uint64_t address, GArray *offsets);

/*
 * Adds the address of each function with this name: the linker's, or a C++ or Rust name with or
 * without its parameters. The copies that a compiler has specialised count too.
 */
void functions_add_named(struct module *module, const char *name, GArray *addresses);
/* A few names like this one, the nearest first. To be freed. */
GStrv functions_list_nearest(const struct space *space, const char *name);
