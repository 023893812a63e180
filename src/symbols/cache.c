/*
 * Creates the state that all processes share, from the environment and the memory that is
 * available.
 */
#include "symbols/cache.h"

#include <libelf.h>
#include <unistd.h>

#include "symbols/debuginfod.h"
#include "target/memory_limit.h"

/*
 * DWARF is held in memory, expanded, so that a few small files could ask for all there is. At a
 * cgroup's limit no allocation fails: the kernel kills lockprof, or a target that shares the
 * cgroup.
 */
static uint64_t dwarf_budget_bytes(void)
{
	const char *text = g_getenv("LOCKPROF_DWARF_MB");
	guint64 megabytes;

	if (text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32, &megabytes, NULL))
		return megabytes << 20;

	uint64_t machine_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	uint64_t cgroup_bytes = memory_limit_read("/proc/self").available_bytes;

	return MIN(machine_bytes, cgroup_bytes) / 4;
}

struct symbols *symbols_create(const struct symbols_options *options)
{
	struct symbols *symbols = g_new0(struct symbols, 1);
	const char *directories = g_getenv("LOCKPROF_DEBUG_DIRS");

	elf_version(EV_CURRENT);
	symbols->modules = g_hash_table_new(g_str_hash, g_str_equal);
	symbols->roots = g_ptr_array_new();
	symbols->debug_directories =
		g_strsplit(directories ? directories : "/usr/lib/debug", ":", -1);
	symbols->dwarf_budget_bytes = dwarf_budget_bytes();
	symbols->warnings = warnings_create();
	if (options->debuginfod)
		symbols->debuginfod = debuginfod_create(symbols->warnings);
	return symbols;
}

void symbols_destroy(struct symbols *symbols)
{
	if (!symbols)
		return;
	debuginfod_destroy(symbols->debuginfod);
	g_hash_table_unref(symbols->modules);
	g_ptr_array_unref(symbols->roots);
	g_strfreev(symbols->debug_directories);
	warnings_destroy(symbols->warnings);
	g_free(symbols);
}

GArray *symbols_take_warnings(struct symbols *symbols)
{
	return warnings_take(symbols->warnings, symbols->debuginfod);
}
