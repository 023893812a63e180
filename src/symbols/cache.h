/* What all spaces share: open files, settings and warnings. */
#pragma once

#include "symbols/symbols.h"

struct symbols {
	GHashTable *modules; /* by their identity; a module leaves when it is closed */
	GPtrArray *roots;
	char **debug_directories;
	uint64_t dwarf_budget_bytes;   /* what is left of the memory for DWARF */
	struct debuginfod *debuginfod; /* NULL unless asked for */
	GHashTable *said;
	GPtrArray *warnings;
	GPtrArray *stripped; /* names of modules to list in the next warning about symbols */
	GPtrArray *missing;  /* likewise, of those that could not be opened */
};

/* A sentence that was given before is dropped. */
void symbols_warn(struct symbols *symbols, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Adds a name to `stripped` or `missing`, once. */
void symbols_note(struct symbols *symbols, GPtrArray *list, const char *name);
