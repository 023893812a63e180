/*
 * Wraps libelf and libdw, with bounds on all that a hostile file could make them allocate. For
 * DWARF the file is opened again, with the unwanted sections hidden.
 */
#include "symbols/image.h"

#include <elfutils/libdwelf.h>
#include <elfutils/version.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_SECTION_BYTES (2ULL << 30)
#define MAX_SECTIONS 4096
#define MAX_BUILD_ID_BYTES 64
#define COMPRESSED_WITH_ZSTD 2 /* not in older elf.h */

/* libelf allocates for all sections at once, and a count of 0 stands for one beyond 16 bits. */
static bool has_few_sections(int fd)
{
	union {
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} header;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
		return false;
	if (header.wide.e_ident[EI_CLASS] == ELFCLASS32)
		return header.narrow.e_shnum ? header.narrow.e_shnum <= MAX_SECTIONS
					     : !header.narrow.e_shoff;
	return header.wide.e_shnum ? header.wide.e_shnum <= MAX_SECTIONS : !header.wide.e_shoff;
}

struct image *image_open(int fd)
{
	struct image *image;

	if (fd < 0)
		return NULL;
	image = g_new0(struct image, 1);
	image->fd = fd;
	if (has_few_sections(fd))
		image->elf = elf_begin(fd, ELF_C_READ, NULL);
	if (elf_kind(image->elf) != ELF_K_ELF)
		g_clear_pointer(&image, image_close);
	return image;
}

void image_close(struct image *image)
{
	if (!image)
		return;
	if (image->budget_bytes)
		*image->budget_bytes += image->charged_bytes;
	dwarf_end(image->dwarf);
	elf_end(image->elf);
	close(image->fd);
	g_free(image);
}

int image_fd_from_memory(const void *bytes, size_t size_bytes)
{
	int fd = memfd_create("lockprof-image", MFD_CLOEXEC);

	if (fd >= 0 && write(fd, bytes, size_bytes) != (ssize_t)size_bytes) {
		close(fd);
		return -1;
	}
	return fd;
}

static const char *section_name(Elf *elf, const GElf_Shdr *header)
{
	const char *name = NULL;
	size_t names;

	if (!elf_getshdrstrndx(elf, &names))
		name = elf_strptr(elf, names, header->sh_name);
	return name ? name : "";
}

Elf_Scn *image_section(const struct image *image, const char *name)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while (image && (section = elf_nextscn(image->elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
		    !strcmp(section_name(image->elf, &header), name))
			break;
	return section;
}

Elf_Scn *image_section_of_type(const struct image *image, uint32_t type)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while (image && (section = elf_nextscn(image->elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type == type)
			break;
	return section;
}

Elf_Data *image_data(Elf_Scn *section)
{
	GElf_Shdr header;
	Elf_Data *data;

	if (!section || !gelf_getshdr(section, &header) || header.sh_size > MAX_SECTION_BYTES)
		return NULL;
	data = elf_getdata(section, NULL);
	return data && data->d_buf && data->d_size ? data : NULL;
}

char *image_build_id(const struct image *image)
{
	const void *bytes;
	ssize_t size_bytes = image ? dwelf_elf_gnu_build_id(image->elf, &bytes) : 0;
	GString *text;

	if (size_bytes < 2 || size_bytes > MAX_BUILD_ID_BYTES)
		return NULL;
	text = g_string_new(NULL);
	for (ssize_t i = 0; i < size_bytes; i++)
		g_string_append_printf(text, "%02x", ((const uint8_t *)bytes)[i]);
	return g_string_free(text, FALSE);
}

bool image_has_debug_info(const struct image *image)
{
	return image_section(image, ".debug_info") || image_section(image, ".zdebug_info");
}

bool image_needs_zstd(const struct image *image)
{
	Elf_Scn *section = image_section(image, ".debug_info");
	GElf_Chdr compression;

	return section && gelf_getchdr(section, &compression) &&
	       compression.ch_type == COMPRESSED_WITH_ZSTD && !_ELFUTILS_PREREQ(0, 189);
}

static bool is_in_part(const char *name, enum dwarf_part part)
{
	static const char *const for_names[] = {
		"info",	    "abbrev", "str",	"str_offsets", "addr", "line",
		"line_str", "types",  "ranges", "rnglists",    NULL,
	};
	const char *kind = strstr(name, "debug_");

	if (!kind)
		return false;
	kind += strlen("debug_");
	return part == DWARF_FRAMES ? !strcmp(kind, "frame") : g_strv_contains(for_names, kind);
}

static uint64_t expanded_size(Elf_Scn *section, const GElf_Shdr *header, const char *name)
{
	GElf_Chdr compression;
	Elf_Data *data;
	uint64_t size_bytes;

	if (header->sh_size > MAX_SECTION_BYTES)
		return header->sh_size;
	if (header->sh_flags & SHF_COMPRESSED)
		return gelf_getchdr(section, &compression) ? compression.ch_size : 0;
	data = g_str_has_prefix(name, ".z") ? image_data(section) : NULL;
	if (!data || data->d_size < strlen("ZLIB") + sizeof(size_bytes))
		return header->sh_size;
	memcpy(&size_bytes, (char *)data->d_buf + strlen("ZLIB"), sizeof(size_bytes));
	return GUINT64_FROM_BE(size_bytes);
}

uint64_t image_dwarf_size_bytes(const struct image *image, enum dwarf_part part)
{
	uint64_t sum_bytes = 0;
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while ((section = elf_nextscn(image->elf, section)) && gelf_getshdr(section, &header)) {
		const char *name = section_name(image->elf, &header);
		uint64_t size_bytes =
			is_in_part(name, part) ? expanded_size(section, &header, name) : 0;

		if (size_bytes > MAX_SECTION_BYTES)
			return 0;
		sum_bytes += size_bytes;
	}
	return sum_bytes;
}

static bool charge(struct image *image, uint64_t size_bytes)
{
	if (size_bytes > MAX_SECTION_BYTES || size_bytes > *image->budget_bytes)
		return false;
	*image->budget_bytes -= size_bytes;
	image->charged_bytes += size_bytes;
	return true;
}

/*
 * libdw loads and expands every section that it knows, and opens whatever path .gnu_debugaltlink
 * names. It passes over one without contents, so mark the unwanted thus in our copy of the headers.
 */
static bool hide_other_sections(struct image *image, enum dwarf_part part)
{
	Elf *elf = image->elf;
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while ((section = elf_nextscn(elf, section))) {
		const char *name;

		if (!gelf_getshdr(section, &header))
			return false;
		name = section_name(elf, &header);
		if (!strstr(name, "debug"))
			continue;
		if (is_in_part(name, part)) {
			if (!charge(image, expanded_size(section, &header, name)))
				return false;
			continue;
		}
		header.sh_type = SHT_NOBITS;
		header.sh_name = 0;
		if (!gelf_update_shdr(section, &header))
			return false;
	}
	return true;
}

/* libdw takes the last string of a section to be terminated. */
static void terminate_strings(const struct image *image, const char *name)
{
	Elf_Data *data = image_data(image_section(image, name));

	if (data)
		((char *)data->d_buf)[data->d_size - 1] = '\0';
}

struct image *image_open_dwarf(const struct image *image, enum dwarf_part part,
			       uint64_t *budget_bytes)
{
	struct image *copy = image_open(fcntl(image->fd, F_DUPFD_CLOEXEC, 0));

	if (!copy)
		return NULL;
	copy->budget_bytes = budget_bytes;
	if (hide_other_sections(copy, part))
		copy->dwarf = dwarf_begin_elf(copy->elf, DWARF_C_READ, NULL);
	if (!copy->dwarf) {
		image_close(copy);
		return NULL;
	}
	if (part == DWARF_NAMES) {
		terminate_strings(copy, ".debug_str");
		terminate_strings(copy, ".debug_line_str");
	}
	return copy;
}
