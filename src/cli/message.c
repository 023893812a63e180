#include "cli/message.h"

#include <stdio.h>

#include "output/escape.h"

static void print(const char *prefix, const char *text)
{
	g_autofree char *safe = escape_text(text);

	fprintf(stderr, "lockprof: %s%s\n", prefix, safe);
}

void message_error(const char *text)
{
	print("", text);
}

void message_warning(const char *text)
{
	print("warning: ", text);
}
