/* A name that a perf map gives is the end of one of its lines. */
#include "symbols/perf_map.h"
#include "symbols/space.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/process.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autoptr(GBytes) map = g_bytes_new_static(data, size_bytes);
	g_autofree char *text = g_strndup((const char *)data, size_bytes);
	struct space *space = process_begin((struct process_files){ .perf_map = map });

	perf_map_refresh(space->perf_map, space->root, space->symbols->warnings);
	for (const char *line = text; line; line = strchr(line + !!*line, '\n')) {
		const char *name = perf_map_find(space->perf_map, g_ascii_strtoull(line, NULL, 16));

		g_assert_true(!name || (*name && !strchr(name, '\n') &&
					memmem(data, size_bytes, name, strlen(name))));
	}
	process_end(space);
	return 0;
}
