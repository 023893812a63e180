/* Names the kernel's addresses, from /proc/kallsyms. The names live as long as the table. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kernel_symbols;

struct kernel_symbol {
	const char *name;   /* without the compiler's suffixes (.isra.0, .constprop.0, .cold) */
	const char *module; /* "kernel", a loadable module's name, or "bpf" */
	uint64_t start;
	uint64_t end;
	bool is_code;
};

/* Never fails: where addresses are hidden (kptr_restrict), the table is empty. */
struct kernel_symbols *kernel_symbols_load(const char *path);
void kernel_symbols_destroy(struct kernel_symbols *symbols);

/* These go through the symbols in order of address. */
uint32_t kernel_symbols_count(const struct kernel_symbols *symbols);
struct kernel_symbol kernel_symbols_at(const struct kernel_symbols *symbols, uint32_t index);

/* False for an address outside the kernel's image and its modules, such as one on its heap. */
bool kernel_symbols_find(const struct kernel_symbols *symbols, uint64_t address,
			 struct kernel_symbol *symbol);
