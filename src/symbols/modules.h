/* Opens the file behind a mapping once for all processes, and closes it with all its parts. */
#pragma once

#include "symbols/module.h"

/* Never fails: a file that cannot be had gives a module with a name and nothing else. */
struct module *modules_open(struct symbols *symbols, struct root *root, uint32_t tid,
			    const struct mapping *mapping);
/* Sets the link_name of a process's program, if a link beside it has the process's name. */
void modules_find_link(struct module *program, const struct root *root, uint32_t pid);
struct module *modules_open_vdso(struct symbols *symbols);
struct module *modules_ref(struct module *module);
void modules_unref(struct module *module);
