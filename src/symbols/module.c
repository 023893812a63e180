/*
 * Parses a module's program headers at its first use, and translates between offsets in the file
 * and ELF addresses by them.
 */
#include "symbols/module.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "symbols/arch.h"

#define MAX_SEGMENTS 256

/* With the size and time, since a program may be rewritten in place between two runs. */
char *module_identify_file(int fd)
{
	struct stat status;

	if (fstat(fd, &status))
		return NULL;
	return g_strdup_printf("%lu %lu %ld %ld.%ld", status.st_dev, status.st_ino, status.st_size,
			       status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

static bool read_headers(struct module *module)
{
	Elf *elf = module->image->elf;
	size_t section_count, names;
	GElf_Ehdr header;

	if (!gelf_getehdr(elf, &header))
		return false;
	module->is_native = header.e_machine == ARCH_ELF_MACHINE &&
			    header.e_ident[EI_CLASS] == ELFCLASS64 &&
			    header.e_ident[EI_DATA] == ELFDATA2LSB;
	for (int i = 0; i < MIN(header.e_phnum, MAX_SEGMENTS); i++) {
		GElf_Phdr segment;

		if (gelf_getphdr(elf, i, &segment) && segment.p_type == PT_LOAD)
			g_array_append_val(module->segments, segment);
	}
	/* libelf takes a file that ends before its section headers for one that has none. */
	return module->segments->len && !elf_getshdrnum(elf, &section_count) &&
	       section_count == header.e_shnum &&
	       (!section_count || (!elf_getshdrstrndx(elf, &names) && elf_strptr(elf, names, 0)));
}

static bool has_other_format(int fd)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) != 0;
}

static bool has_changed(const struct module *module)
{
	g_autofree char *identity = module_identify_file(module->image->fd);

	return module->mapped_inode && g_strcmp0(identity, module->identity);
}

struct image *module_image(struct module *module)
{
	if (module->segments)
		return module->image;
	module->segments = g_array_new(FALSE, FALSE, sizeof(GElf_Phdr));
	module->is_not_elf = has_other_format(module->fd);
	module->image = image_open(module->fd);
	module->fd = -1;
	module->is_damaged = !module->is_missing && !module->is_not_elf &&
			     !(module->image && read_headers(module));
	if (module->image && !has_changed(module))
		module->build_id = image_build_id(module->image);
	return module->image;
}

bool module_is_intact(struct module *module)
{
	if (module_image(module) && !module->is_missing && has_changed(module)) {
		/* It may only have been touched. */
		struct image *now = image_open(fcntl(module->image->fd, F_DUPFD_CLOEXEC, 0));
		g_autofree char *build_id = image_build_id(now);

		module->is_missing = !build_id || g_strcmp0(build_id, module->build_id);
		image_close(now);
	}
	return !module->is_missing;
}

static const GElf_Phdr *segment_at(struct module *module, guint index)
{
	if (!module_image(module) || index >= module->segments->len)
		return NULL;
	return &g_array_index(module->segments, GElf_Phdr, index);
}

/* Segments may share a page of the file (lld packs them), so only executable ones count. */
static const GElf_Phdr *code_segment(struct module *module, uint64_t file_offset,
				     uint64_t size_bytes)
{
	const GElf_Phdr *segment;

	for (guint i = 0; (segment = segment_at(module, i)); i++)
		if (segment->p_flags & PF_X && segment->p_offset < file_offset + size_bytes &&
		    file_offset < segment->p_offset + segment->p_filesz)
			break;
	return segment;
}

uint64_t module_address(struct module *module, uint64_t file_offset)
{
	const GElf_Phdr *segment = code_segment(module, file_offset, 1);

	return segment ? file_offset - segment->p_offset + segment->p_vaddr : file_offset;
}

bool module_bias(struct module *module, const struct mapping *mapping, uint64_t *bias)
{
	const GElf_Phdr *segment =
		code_segment(module, mapping->file_offset, mapping->end - mapping->start);

	if (!segment)
		return false;
	*bias = mapping->start - mapping->file_offset + segment->p_offset - segment->p_vaddr;
	return true;
}

uint64_t module_find_bss(struct module *module, uint64_t *size_bytes)
{
	const GElf_Phdr *segment;

	for (guint i = 0; (segment = segment_at(module, i)); i++) {
		uint64_t start = (segment->p_vaddr + segment->p_filesz + 7) & -sizeof(uint64_t);

		*size_bytes = segment->p_vaddr + segment->p_memsz - start;
		if (segment->p_flags & PF_W && segment->p_vaddr + segment->p_memsz > start)
			return start;
	}
	return 0;
}

bool module_has_data_at(struct module *module, uint64_t address)
{
	const GElf_Phdr *segment;

	for (guint i = 0; (segment = segment_at(module, i)); i++)
		if (segment->p_flags & PF_W && address - segment->p_vaddr < segment->p_memsz)
			return true;
	return false;
}

static const GElf_Phdr *segment_holding(struct module *module, uint64_t address, uint32_t flags)
{
	const GElf_Phdr *segment;

	for (guint i = 0; (segment = segment_at(module, i)) && module->is_native; i++)
		if (segment->p_flags & flags && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	return NULL;
}

static size_t read_segment(struct module *module, const GElf_Phdr *segment, uint64_t address,
			   void *buffer, size_t size_bytes)
{
	uint64_t offset = segment ? address - segment->p_vaddr : 0;
	ssize_t got = segment ? pread(module->image->fd, buffer,
				      MIN(size_bytes, segment->p_filesz - offset),
				      segment->p_offset + offset)
			      : 0;

	return MAX(got, 0);
}

size_t module_read_code(struct module *module, uint64_t address, void *buffer, size_t size_bytes)
{
	return read_segment(module, segment_holding(module, address, PF_X), address, buffer,
			    size_bytes);
}

bool module_read_data(struct module *module, uint64_t address, void *buffer, size_t size_bytes)
{
	return read_segment(module, segment_holding(module, address, PF_R), address, buffer,
			    size_bytes) == size_bytes;
}

uint64_t module_file_offset(struct module *module, uint64_t code_address)
{
	const GElf_Phdr *segment = segment_holding(module, code_address, PF_X);

	return segment ? code_address - segment->p_vaddr + segment->p_offset : 0;
}

const char *module_intern(struct module *module, const char *text)
{
	return text ? g_string_chunk_insert_const(module->strings, text) : NULL;
}

void module_warn_corrupt(struct module *module, const char *part)
{
	warnings_add(module->symbols->warnings,
		     "cannot read the %s of %s (corrupt, truncated or too large): "
		     "some names are missing",
		     part, module->path);
}
