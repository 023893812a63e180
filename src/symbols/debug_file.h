/* Finds the files that hold what was stripped from a module. */
#pragma once

#include "symbols/module.h"

/*
 * Searches the disk, by build id or .gnu_debuglink. The module keeps the result, which may be NULL.
 */
struct image *debug_file_local(struct module *module);
/* The same, but asks debuginfod too if that is allowed. */
struct image *debug_file_find(struct module *module);

/* Opens the file in which dwz put what `debug` shares with others. The caller closes it. */
struct image *debug_file_open_shared(struct module *module, const struct image *debug);
/* Opens MiniDebugInfo, a compressed symbol table inside the module. The caller closes it. */
struct image *debug_file_open_embedded(struct module *module);
