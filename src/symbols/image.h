/*
 * An image is one ELF file. It is read and never mapped, so that a file which is cut short
 * meanwhile raises no SIGBUS.
 */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdbool.h>

struct image {
	int fd;
	Elf *elf;
	/* Only from image_open_dwarf(). */
	Dwarf *dwarf;
	uint64_t *budget_bytes;
	uint64_t charged_bytes;
};

/* Takes the descriptor, which may be -1. NULL if it is not an ELF file. */
struct image *image_open(int fd);
void image_close(struct image *image);
/* A descriptor for a file that holds a copy of these bytes, or -1. */
int image_fd_from_memory(const void *bytes, size_t size_bytes);

/* These take a NULL image or section, and give NULL for what is absent, empty or too large. */
Elf_Scn *image_section(const struct image *image, const char *name);
Elf_Scn *image_section_of_type(const struct image *image, uint32_t type);
Elf_Data *image_data(Elf_Scn *section);
/* Returns the build id in hexadecimal. The caller frees it. */
char *image_build_id(const struct image *image);

bool image_has_debug_info(const struct image *image);
/* Whether that is compressed with zstd, and the libelf in use cannot expand it. */
bool image_needs_zstd(const struct image *image);

enum dwarf_part {
	DWARF_FRAMES,
	DWARF_NAMES,
};

/* What image_open_dwarf() would take from the budget; 0 if a section is too large for any. */
uint64_t image_dwarf_size_bytes(const struct image *image, enum dwarf_part part);
/*
 * The same file again, with only the sections of one part loaded. Their size is taken from the
 * budget until the image is closed. NULL if they are unusable or do not fit.
 */
struct image *image_open_dwarf(const struct image *image, enum dwarf_part part,
			       uint64_t *budget_bytes);
