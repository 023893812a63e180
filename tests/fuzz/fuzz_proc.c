/* The same text as a process's maps, status and stat. Its code must stay in order and apart. */
#include "target/status.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/process.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofree char *text = g_strndup((const char *)data, size_bytes);
	struct space *space = process_begin((struct process_files){ .proc_text = text });
	int fd = input_open(data, size_bytes);
	struct status status;
	uint64_t end = 0;

	g_assert_true(!status_read(fd, &status) || status.pid);
	close(fd);
	space_load(space);
	for (guint i = 0; i < space->regions->len; i++) {
		const struct region *region = &g_array_index(space->regions, struct region, i);

		g_assert_true(end <= region->start && region->start < region->end);
		g_assert_true(space_has_code_at(space, region->start));
		g_assert_true(space_has_code_at(space, region->end - 1));
		end = region->end;
	}
	process_end(space);
	return 0;
}
