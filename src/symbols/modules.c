/*
 * Opens the file behind a mapping, by its path or else through /proc/PID/map_files. Modules are
 * shared by the file's identity, and counted by reference.
 */
#include "symbols/modules.h"

#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "symbols/cfi.h"
#include "symbols/debug_info.h"
#include "symbols/imports.h"
#include "symbols/symtab.h"
#include "target/peek.h"
#include "target/status.h"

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
	module->functions = g_hash_table_new(NULL, NULL);
	module->attempts = g_hash_table_new(NULL, NULL);
	module->jumps = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	module->callees =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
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

static char *identify(int fd, const struct mapping *mapping)
{
	char *identity = fd < 0 ? NULL : module_identify_file(fd);

	return identity ? identity
			: g_strdup_printf("missing %" PRIu64 " %" PRIu64 " %s", mapping->device,
					  mapping->inode, mapping->path);
}

struct module *modules_open(struct symbols *symbols, struct root *root, uint32_t tid,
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
		return modules_ref(module);
	}
	module = module_create(symbols, g_steal_pointer(&identity), mapping->path, fd);
	module->mapped_device = mapping->device;
	module->mapped_inode = mapping->inode;
	module->root = root_ref(root);
	return module;
}

/* A process is named after the path that started it, and its mappings after the file itself. */
void modules_find_link(struct module *program, const struct root *root, uint32_t pid)
{
	g_autofree char *folder = NULL, *path = NULL;
	struct status_names names;
	int fd;

	if (program->link_name || !root || !status_read_names(pid, &names) ||
	    g_str_has_prefix(program->name, names.comm))
		return;
	folder = g_path_get_dirname(program->path);
	path = g_build_filename(folder, names.comm, NULL);
	fd = open_by_path(root, &(struct mapping){ .path = path, .inode = program->mapped_inode });
	if (fd < 0)
		return;
	close(fd);
	program->link_name = g_strdup(names.comm);
}

/* The kernel gives all 64-bit processes the same vDSO, so ours stands for the target's. */
struct module *modules_open_vdso(struct symbols *symbols)
{
	struct module *module = g_hash_table_lookup(symbols->modules, VDSO_NAME);
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	int fd = -1;

	if (module)
		return modules_ref(module);
	if (header)
		fd = image_fd_from_memory(header,
					  header->e_shoff + header->e_shnum * header->e_shentsize);
	return module_create(symbols, g_strdup(VDSO_NAME), VDSO_NAME, fd);
}

struct module *modules_ref(struct module *module)
{
	module->references++;
	return module;
}

void modules_unref(struct module *module)
{
	if (--module->references)
		return;
	g_hash_table_remove(module->symbols->modules, module->identity);
	g_hash_table_unref(module->functions);
	g_hash_table_unref(module->attempts);
	g_hash_table_unref(module->jumps);
	g_hash_table_unref(module->callees);
	g_hash_table_unref(module->frames);
	g_hash_table_unref(module->rules);
	g_clear_pointer(&module->debug_info, debug_info_destroy);
	g_clear_pointer(&module->cfi, cfi_destroy);
	g_free(module->go_table);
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
	g_free(module->link_name);
	g_free(module->path);
	g_free(module->identity);
	g_free(module);
}
