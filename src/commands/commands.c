/* Lists the commands in the order of the help. The first runs when none is named. */
#include "commands/commands.h"

const struct command *const all_commands[] = {
	&command_trace, &command_record,     &command_report, &command_diff,	 &command_top,
	&command_watch, &command_flamegraph, &command_doctor, &command_generate, NULL,
};
