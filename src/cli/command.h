/* The commands. Each is one file, and a row in the table in main.c. */
#pragma once

#include "cli/settings.h"

#define LOCKPROF_VERSION "0.1.0"
/* The exit status when a gate trips. Those of errors are their codes. */
#define STATUS_GATE 3

struct example {
	const char *line;
	const char *purpose;
};

struct command {
	const char *name; /* NULL for the one that runs when none is named */
	const char *usage;
	const char *summary;
	const struct example *examples; /* up to one with no line */
	unsigned groups;		/* a bit for each enum option_group that it takes */
	/* Returns the exit status, and sets the error if there is one to print. */
	int (*run)(const struct settings *settings, GError **error);
};

extern const struct command command_trace;
