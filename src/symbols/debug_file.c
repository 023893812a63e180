/*
 * Searches by build id, in the target's root and then in ours, and then by .gnu_debuglink. A file
 * counts only if its build id or its checksum shows that it is of the same build.
 */
#include "symbols/debug_file.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <unistd.h>
#include <zlib.h>

#include "symbols/debuginfod.h"

#define CHUNK_BYTES 65536
#define MAX_EMBEDDED_BYTES (256U << 20)

/* Takes the descriptor. */
static struct image *open_if_build_id(int fd, const char *build_id)
{
	struct image *image = image_open(fd);
	g_autofree char *found = image_build_id(image);

	if (!found || strcmp(found, build_id))
		g_clear_pointer(&image, image_close);
	return image;
}

static struct image *search_build_id(struct module *module, const struct root *root,
				     const char *build_id)
{
	struct image *image = NULL;

	for (char **directory = module->symbols->debug_directories; *directory && !image;
	     directory++) {
		g_autofree char *path = g_strdup_printf("%s/.build-id/%.2s/%s.debug", *directory,
							build_id, build_id + 2);

		if (**directory)
			image = open_if_build_id(root_open(root, path), build_id);
	}
	return image;
}

static struct image *find_by_build_id(struct module *module, const char *build_id)
{
	struct image *image = module->root ? search_build_id(module, module->root, build_id) : NULL;

	return image ? image : search_build_id(module, NULL, build_id);
}

static uint32_t checksum(int fd)
{
	g_autofree uint8_t *chunk = g_malloc(CHUNK_BYTES);
	uint32_t sum = 0;
	ssize_t got;

	for (off_t at = 0; (got = pread(fd, chunk, CHUNK_BYTES, at)) > 0; at += got)
		sum = crc32(sum, chunk, got);
	return sum;
}

/* Another build's names would be wrong. A build id, if there is one, is the cheaper proof. */
static struct image *open_linked(struct module *module, const char *path, const char *build_id,
				 uint32_t sum)
{
	struct image *image;

	if (!strcmp(path, module->path))
		return NULL;
	if (build_id)
		return open_if_build_id(root_open(module->root, path), build_id);
	image = image_open(root_open(module->root, path));
	if (image && checksum(image->fd) != sum)
		g_clear_pointer(&image, image_close);
	return image;
}

static struct image *find_by_link(struct module *module, const char *build_id)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *home = g_path_get_dirname(module->path);
	struct image *image = NULL;
	GElf_Word sum;
	const char *name = dwelf_elf_gnu_debuglink(module->image->elf, &sum);

	if (!name || strchr(name, '/'))
		return NULL;
	g_ptr_array_add(paths, g_build_filename(home, name, NULL));
	g_ptr_array_add(paths, g_build_filename(home, ".debug", name, NULL));
	for (char **directory = module->symbols->debug_directories; *directory; directory++)
		if (**directory)
			g_ptr_array_add(paths, g_build_filename(*directory, home, name, NULL));
	for (guint i = 0; i < paths->len && !image; i++)
		image = open_linked(module, paths->pdata[i], build_id, sum);
	return image;
}

struct image *debug_file_local(struct module *module)
{
	if (module->looked_for_debug_image || !module_image(module))
		return module->debug_image;
	module->looked_for_debug_image = true;
	if (module->build_id)
		module->debug_image = find_by_build_id(module, module->build_id);
	if (!module->debug_image)
		module->debug_image = find_by_link(module, module->build_id);
	return module->debug_image;
}

static struct image *download(struct module *module, const char *build_id)
{
	if (!build_id)
		return NULL;
	return open_if_build_id(debuginfod_fetch(module->symbols->debuginfod, build_id), build_id);
}

struct image *debug_file_find(struct module *module)
{
	if (!debug_file_local(module) && !module->asked_debuginfod) {
		module->asked_debuginfod = true;
		module->debug_image = download(module, module->build_id);
	}
	return module->debug_image;
}

/* The section holds a path, a NUL and a build id. */
struct image *debug_file_open_shared(struct module *module, const struct image *debug)
{
	Elf_Data *link = image_data(image_section(debug, ".gnu_debugaltlink"));
	const char *end = link ? memchr(link->d_buf, '\0', link->d_size) : NULL;
	g_autoptr(GString) build_id = g_string_new(NULL);
	g_autofree char *home = g_path_get_dirname(module->path);
	g_autofree char *path = NULL;
	struct image *image;

	if (!end)
		return NULL;
	for (const char *byte = end + 1; byte < (char *)link->d_buf + link->d_size; byte++)
		g_string_append_printf(build_id, "%02x", (uint8_t)*byte);
	if (build_id->len < 4)
		return NULL;
	path = g_canonicalize_filename(link->d_buf, g_path_is_absolute(home) ? home : "/");
	image = open_if_build_id(root_open(module->root, path), build_id->str);
	if (!image)
		image = find_by_build_id(module, build_id->str);
	return image ? image : download(module, build_id->str);
}

static GByteArray *expand_xz(const Elf_Data *data)
{
	GByteArray *bytes = g_byte_array_new();
	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, MAX_EMBEDDED_BYTES, 0);

	stream.next_in = data->d_buf;
	stream.avail_in = data->d_size;
	while (status == LZMA_OK && stream.total_out < MAX_EMBEDDED_BYTES) {
		g_byte_array_set_size(bytes, stream.total_out + CHUNK_BYTES);
		stream.next_out = bytes->data + stream.total_out;
		stream.avail_out = CHUNK_BYTES;
		status = lzma_code(&stream, LZMA_FINISH);
	}
	g_byte_array_set_size(bytes, status == LZMA_STREAM_END ? stream.total_out : 0);
	lzma_end(&stream);
	return bytes;
}

struct image *debug_file_open_embedded(struct module *module)
{
	Elf_Data *data = image_data(image_section(module_image(module), ".gnu_debugdata"));
	g_autoptr(GByteArray) bytes = NULL;
	struct image *image;

	if (!data)
		return NULL;
	bytes = expand_xz(data);
	image = image_open(image_fd_from_memory(bytes->data, bytes->len));
	if (!image)
		module_warn_corrupt(module, "MiniDebugInfo");
	return image;
}
