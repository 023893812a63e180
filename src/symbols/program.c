/*
 * Asks a program's loader which libraries it would map, so that they can be probed before it runs.
 */
#include <stdlib.h>
#include <sys/stat.h>

#include "symbols/functions.h"
#include "symbols/space.h"

#define SHELL "/bin/sh"
/* The addresses are made up, and need only differ. */
#define SPACING_BYTES (1ULL << 32)

static struct module *map_file(struct space *space, const char *path)
{
	g_autofree char *real = realpath(path, NULL);
	guint count = space->modules->len;
	struct stat file;

	if (real && !stat(real, &file))
		space_map(space, &(struct mapping){ (count + 1) * SPACING_BYTES,
						    (count + 2) * SPACING_BYTES, 0, file.st_dev,
						    file.st_ino, real });
	return space->modules->len > count ? space->modules->pdata[count] : NULL;
}

static char *loader_of(struct module *program)
{
	Elf_Data *data = image_data(image_section(module_image(program), ".interp"));

	return data ? g_strndup(data->d_buf, data->d_size) : NULL;
}

/* As ldd does it. Lines end in "/path (0xaddress)", with "name => " before that for most. */
static void map_libraries(struct space *space, const char *loader, const char *program)
{
	const char *command[] = { loader, "--list", program, NULL };
	g_autofree char *output = NULL;
	g_auto(GStrv) lines = NULL;

	if (!g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL,
			  &output, NULL, NULL, NULL))
		return;
	lines = g_strsplit(output, "\n", -1);
	for (char **line = lines; *line; line++) {
		char *arrow = strstr(*line, " => "), *end = g_strrstr(*line, " (0x");

		if (!end)
			continue;
		*end = '\0';
		map_file(space, arrow ? arrow + strlen(" => ") : g_strchug(*line));
	}
}

void space_map_program(struct space *space, const char *path)
{
	struct module *program = map_file(space, path);
	g_autofree char *loader = NULL;

	if (!program || !module_image(program))
		program = map_file(space, SHELL);
	loader = program ? loader_of(program) : NULL;
	if (loader)
		map_libraries(space, loader, program->path);
}
