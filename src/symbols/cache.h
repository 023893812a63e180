/* Private to src/symbols: the open files, settings and warnings that all spaces share. */
#pragma once

#include "symbols/symbols.h"
#include "symbols/warnings.h"

struct symbols {
	GHashTable *modules; /* by their identity; a module leaves when it is closed */
	GPtrArray *roots;
	char **debug_directories;
	uint64_t dwarf_budget_bytes;   /* what is left of the memory for DWARF */
	struct debuginfod *debuginfod; /* NULL unless asked for */
	struct warnings *warnings;
};
