/* The commands. Each is one file, and a row in the table in commands.c. */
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

extern const struct command command_trace;
extern const struct command command_record;
extern const struct command command_report;
extern const struct command command_diff;
extern const struct command command_top;
extern const struct command command_watch;
extern const struct command command_flamegraph;
extern const struct command command_doctor;
extern const struct command command_generate;

/* Up to a NULL. The first runs when none is named. */
extern const struct command *const all_commands[];
