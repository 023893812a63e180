/* Private to src/symbols: the inside of a space. */
#pragma once

#include "symbols/module.h"

/* Executable memory. */
struct region {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	struct module *module; /* NULL for anonymous memory */
};

struct space {
	struct symbols *symbols;
	uint32_t pid;
	uint32_t tid;	 /* a live thread: /proc shows nothing of a leader that has exited */
	bool is_overdue; /* its mappings could not be read in time */
	struct root *root;
	GArray *regions;    /* by address, disjoint */
	GPtrArray *modules; /* all that it has ever mapped, in that order */
	struct perf_map *perf_map;
	GHashTable *tail_calls; /* see tail_calls.c; NULL until needed */
	GData *notes;
};

/* What is added to a module's ELF addresses in this space. False if none of its code is mapped. */
bool space_find_bias(const struct space *space, const struct module *module, uint64_t *bias);

/*
 * The next module from *index on that is intact and exports `name`, or NULL. Only the program's own
 * file, which is mapped first, and those that match the patterns are searched.
 */
struct module *space_next_exporter(const struct space *space, const char *patterns,
				   const char *name, guint *index, struct range *symbol);

/* Returns the module that a frame of this space is in, or NULL. */
struct module *space_module_of(const struct space *space, const struct frame *frame);
/* Returns the program's own file, or NULL if none is mapped or it has been overwritten. */
struct module *space_program(const struct space *space);

bool space_has_code_at(const struct space *space, uint64_t address);

/* For a module's tables by place. */
static inline void *address_key(const struct code_address *place)
{
	return GSIZE_TO_POINTER(place->address | (place->exact ? FRAME_EXACT : 0));
}
