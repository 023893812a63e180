#include "symbols/module.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "symbols/cfi.h"
#include "symbols/debug_info.h"
#include "symbols/imports.h"
#include "symbols/symtab.h"
#include "symbols/x86_64.h"
#include "target/peek.h"

#define MAX_SEGMENTS 256
#define DELETED_SUFFIX " (deleted)"
#define VDSO_NAME "[vdso]"

/* Takes `identity` and `fd`. */
static struct module *module_create(struct symbols *symbols, char *identity, const char *path,
				    int fd)
{
	struct module *module = g_new0(struct module, 1);

	module->symbols = symbols;
	module->references = 1;
	module->identity = identity;
	module->path = g_strdup(path);
	if (g_str_has_suffix(path, DELETED_SUFFIX))
		module->path[strlen(path) - strlen(DELETED_SUFFIX)] = '\0';
	module->name = g_path_get_basename(module->path);
	module->is_missing = fd < 0;
	module->fd = fd;
	module->strings = g_string_chunk_new(1024);
	module->rules = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	module->frames = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	module->jumps = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	g_hash_table_insert(symbols->modules, identity, module);
	return module;
}

/* Only the inode is compared: on overlayfs and btrfs, stat gives another device than a mapping. */
static int open_by_path(const struct root *root, const struct mapping *mapping)
{
	int fd = root_open(root, mapping->path);
	struct stat status;

	if (fd >= 0 && (fstat(fd, &status) || status.st_ino != mapping->inode)) {
		close(fd);
		return -1;
	}
	return fd;
}

static int open_mapped_file(const struct root *root, uint32_t tid, const struct mapping *mapping)
{
	int fd = root ? open_by_path(root, mapping) : -1;

	if (fd < 0)
		fd = root_reopen(peek_mapped_file(tid, mapping->start, mapping->end));
	/* The process is gone, but what it mapped may be the very file that we see at that path. */
	if (fd < 0)
		fd = open_by_path(NULL, mapping);
	return fd;
}

/* A file that has just been deleted may still be open for another process. */
static struct module *find_by_mapping(struct symbols *symbols, const struct mapping *mapping)
{
	GHashTableIter modules;
	struct module *module;

	g_hash_table_iter_init(&modules, symbols->modules);
	while (g_hash_table_iter_next(&modules, NULL, (void **)&module))
		if (module->mapped_inode == mapping->inode &&
		    module->mapped_device == mapping->device &&
		    g_str_has_prefix(mapping->path, module->path))
			return module;
	return NULL;
}

/* With the size and time, since a program may be rewritten in place between two runs. */
static char *identify_file(int fd)
{
	struct stat status;

	if (fstat(fd, &status))
		return NULL;
	return g_strdup_printf("%lu %lu %ld %ld.%ld", status.st_dev, status.st_ino, status.st_size,
			       status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

static char *identify(int fd, const struct mapping *mapping)
{
	char *identity = fd < 0 ? NULL : identify_file(fd);

	return identity ? identity
			: g_strdup_printf("missing %" PRIu64 " %" PRIu64 " %s", mapping->device,
					  mapping->inode, mapping->path);
}

struct module *module_open(struct symbols *symbols, struct root *root, uint32_t tid,
			   const struct mapping *mapping)
{
	int fd = open_mapped_file(root, tid, mapping);
	g_autofree char *identity = identify(fd, mapping);
	struct module *module = g_hash_table_lookup(symbols->modules, identity);

	if (!module && fd < 0)
		module = find_by_mapping(symbols, mapping);
	if (module) {
		if (fd >= 0)
			close(fd);
		return module_ref(module);
	}
	module = module_create(symbols, g_steal_pointer(&identity), mapping->path, fd);
	module->mapped_device = mapping->device;
	module->mapped_inode = mapping->inode;
	module->root = root_ref(root);
	return module;
}

/* The kernel gives all 64-bit processes the same vDSO, so ours stands for the target's. */
struct module *module_open_vdso(struct symbols *symbols)
{
	struct module *module = g_hash_table_lookup(symbols->modules, VDSO_NAME);
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	int fd = -1;

	if (module)
		return module_ref(module);
	if (header)
		fd = image_fd_from_memory(header,
					  header->e_shoff + header->e_shnum * header->e_shentsize);
	return module_create(symbols, g_strdup(VDSO_NAME), VDSO_NAME, fd);
}

struct module *module_ref(struct module *module)
{
	module->references++;
	return module;
}

void module_unref(struct module *module)
{
	if (--module->references)
		return;
	g_hash_table_remove(module->symbols->modules, module->identity);
	g_hash_table_unref(module->jumps);
	g_hash_table_unref(module->frames);
	g_hash_table_unref(module->rules);
	g_clear_pointer(&module->debug_info, debug_info_destroy);
	g_clear_pointer(&module->cfi, cfi_destroy);
	g_clear_pointer(&module->imports, imports_destroy);
	g_clear_pointer(&module->symtab, symtab_destroy);
	g_clear_pointer(&module->segments, g_array_unref);
	g_string_chunk_free(module->strings);
	image_close(module->debug_image);
	image_close(module->image);
	if (module->fd >= 0)
		close(module->fd);
	root_unref(module->root);
	g_free(module->build_id);
	g_free(module->name);
	g_free(module->path);
	g_free(module->identity);
	g_free(module);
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

static bool has_changed(const struct module *module)
{
	g_autofree char *identity = identify_file(module->image->fd);

	return module->mapped_inode && g_strcmp0(identity, module->identity);
}

struct image *module_image(struct module *module)
{
	if (module->segments)
		return module->image;
	module->segments = g_array_new(FALSE, FALSE, sizeof(GElf_Phdr));
	module->image = image_open(module->fd);
	module->fd = -1;
	module->is_damaged = !module->is_missing && !(module->image && read_headers(module));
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

bool module_has_data_at(struct module *module, uint64_t address)
{
	const GElf_Phdr *segment;

	for (guint i = 0; (segment = segment_at(module, i)); i++)
		if (segment->p_flags & PF_W && address - segment->p_vaddr < segment->p_memsz)
			return true;
	return false;
}

size_t module_read_code(struct module *module, uint64_t address, void *buffer, size_t size_bytes)
{
	const GElf_Phdr *segment;

	for (guint i = 0; (segment = segment_at(module, i)) && module->is_native; i++) {
		uint64_t offset = address - segment->p_vaddr;
		ssize_t got;

		if (!(segment->p_flags & PF_X) || offset >= segment->p_filesz)
			continue;
		got = pread(module->image->fd, buffer, MIN(size_bytes, segment->p_filesz - offset),
			    segment->p_offset + offset);
		return MAX(got, 0);
	}
	return 0;
}

const char *module_intern(struct module *module, const char *text)
{
	return text ? g_string_chunk_insert_const(module->strings, text) : NULL;
}

void module_warn_corrupt(struct module *module, const char *part)
{
	symbols_warn(module->symbols,
		     "cannot read the %s of %s (corrupt, truncated or too large): "
		     "some names are missing",
		     part, module->path);
}
