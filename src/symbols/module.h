/*
 * A module is one mapped file, with all that has been learned of it. Each part is read at its first
 * use.
 */
#pragma once

#include "symbols/cache.h"
#include "symbols/image.h"
#include "symbols/root.h"

struct range {
	uint64_t start;
	uint64_t end;
};

struct symbol {
	uint64_t start;
	const char *name; /* as the linker has it */
	uint32_t size_bytes;
	uint32_t rank; /* among aliases, the lowest is shown */
};

struct module {
	struct symbols *symbols;
	unsigned int references;
	char *identity;
	uint64_t mapped_device; /* as the mapping gave them, which stat may not */
	uint64_t mapped_inode;
	struct root *root; /* of the first process that mapped it */
	char *path;
	char *name;
	char *link_name; /* of a symbolic link by which it was started; or NULL */
	bool is_missing; /* or no longer what was mapped */
	char *build_id;	 /* NULL if there is none, and until the file is parsed */

	int fd; /* until `image` takes it */
	struct image *image;
	GArray *segments; /* of GElf_Phdr; NULL until the file is parsed */
	bool is_not_elf;  /* a runtime has mapped code in a format of its own, as .NET does */
	bool is_damaged;
	bool is_native; /* its code is of our own architecture */

	struct image *debug_image;
	bool looked_for_debug_image;
	bool asked_debuginfod;

	GStringChunk *strings;
	struct symtab *symtab;
	struct imports *imports;
	struct cfi *cfi;
	struct go_table *go_table;
	struct debug_info *debug_info;
	GHashTable *rules;     /* by frame */
	GHashTable *frames;    /* by frame: a GArray of struct frame */
	GHashTable *functions; /* by frame: its name in the symbol tables, or NULL */
	GHashTable *jumps;     /* by function: the GArray of its tail jumps */
	GHashTable *attempts;  /* by address: whether the code there soon tries a lock */
	GHashTable *callees;   /* by frame: the GPtrArray of space_callees() */
};

/* A module's `identity`, which the caller frees; NULL if the file cannot be examined. */
char *module_identify_file(int fd);

/* NULL if the file is missing or is not ELF. */
struct image *module_image(struct module *module);
/*
 * False once the file has been overwritten in place, as cp does, since what is read from it now is
 * of another program. It costs a system call: ask once for each new piece of work.
 */
bool module_is_intact(struct module *module);
/* The ELF address of the code at an offset in the file; the offset itself if there is none. */
uint64_t module_address(struct module *module, uint64_t file_offset);
/* What is added to ELF addresses to give those of a process that has this mapping. */
bool module_bias(struct module *module, const struct mapping *mapping, uint64_t *bias);
bool module_has_data_at(struct module *module, uint64_t address);
/* Returns the address of the whole words of data that the file has no bytes for, or 0. */
uint64_t module_find_bss(struct module *module, uint64_t *size_bytes);
/* Returns how many bytes of native code there were, up to `size_bytes`. */
size_t module_read_code(struct module *module, uint64_t address, void *buffer, size_t size_bytes);
/* As it is in the file. False unless all of it is. */
bool module_read_data(struct module *module, uint64_t address, void *buffer, size_t size_bytes);
/* 0 if there is no code at this address. */
uint64_t module_file_offset(struct module *module, uint64_t code_address);

/* A copy that lives as long as the module; NULL for NULL. */
const char *module_intern(struct module *module, const char *text);
void module_warn_corrupt(struct module *module, const char *part);
