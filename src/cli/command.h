/* Describes a command. Each is one file in src/commands/, and one row of the table there. */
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
	const char *adds;  /* long names of other options that it takes, with spaces; or NULL */
	const char *omits; /* likewise, options of its groups that it does not take */
	bool offline;	   /* it does not trace: no COMMAND, and no `tracing` option */
	bool own_output;   /* -o is not a report, so its extension picks no format */
	uint32_t least_operands;
	uint32_t most_operands;
	const char *choices; /* of its operand, separated by `|`; NULL if operands are files */
	/* Returns the exit status, and sets the error if there is one to print. */
	int (*run)(const struct settings *settings, GError **error);
};

struct option_spec;

bool command_takes(const struct command *command, const struct option_spec *option);

/* The list ends in NULL. The first command runs when none is named. */
extern const struct command *const all_commands[];
