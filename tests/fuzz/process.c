#include "tests/fuzz/process.h"

#include "target/peek.h"
#include "tests/fuzz/input.h"

static struct process_files current;

struct space *process_begin(struct process_files files)
{
	current = files;
	return space_create(symbols_create(&(struct symbols_options){ 0 }), getpid());
}

void process_end(struct space *space)
{
	struct symbols *symbols = space->symbols;

	g_array_unref(symbols_take_warnings(symbols));
	space_destroy(space);
	symbols_destroy(symbols);
}

static int open_bytes(GBytes *bytes)
{
	return bytes ? input_open(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)) : -1;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter) */

/* By this, status.c reads /proc for perf_map.c. */
gboolean g_file_get_contents(const gchar *filename, gchar **contents, gsize *length, GError **error)
{
	*contents = g_strdup(current.proc_text);
	return current.proc_text != NULL;
}

bool peek_is_stuck(uint32_t tid)
{
	return false;
}

char *peek_maps(uint32_t pid)
{
	return g_strdup(current.proc_text);
}

bool peek_parts(uint32_t tid, const uint64_t *addresses, uint32_t count, void *buffer,
		size_t part_bytes)
{
	return false;
}

int peek_mapped_file(uint32_t pid, uint64_t start, uint64_t end)
{
	return open_bytes(current.mapped_file);
}

struct root *root_of_thread(GPtrArray *known, uint32_t tid)
{
	return NULL;
}

struct root *root_ref(struct root *root)
{
	return root;
}

void root_unref(struct root *root)
{
}

int root_open(const struct root *root, const char *path)
{
	return -1;
}

int root_open_temporary(const struct root *root, const char *name)
{
	return open_bytes(current.perf_map);
}

int root_reopen(int path_fd)
{
	return path_fd;
}

/* NOLINTEND(misc-unused-parameters, readability-non-const-parameter) */
