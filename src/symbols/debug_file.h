/* Finds the files that hold what was stripped from a module. */
#pragma once

#include "symbols/module.h"

/* By build id or .gnu_debuglink, on disk only. The module keeps it. NULL if there is none. */
struct image *debug_file_local(struct module *module);
/* The same, but asks debuginfod too if that is allowed. */
struct image *debug_file_find(struct module *module);

/* The caller closes these. The file in which dwz put what `debug` shares with others. */
struct image *debug_file_open_shared(struct module *module, const struct image *debug);
/* MiniDebugInfo: a compressed symbol table inside the module. */
struct image *debug_file_open_embedded(struct module *module);
