#include "output/format.h"

#include <string.h>

static const struct format formats[] = {
	{ "text", ".txt", 10, true, text_write },
	{ "json", ".json", 0, true, json_write },
	{ "folded", ".folded", 0, false, folded_write },
};

const struct format *const format_text = &formats[0];

const struct format *format_by_name(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
		if (!strcmp(formats[i].name, name))
			return &formats[i];
	return NULL;
}

const struct format *format_by_path(const char *path)
{
	const char *extension = path ? strrchr(path, '.') : NULL;

	for (size_t i = 0; extension && i < G_N_ELEMENTS(formats); i++)
		if (!g_ascii_strcasecmp(formats[i].extension, extension))
			return &formats[i];
	return format_text;
}
