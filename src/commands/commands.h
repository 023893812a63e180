/* The commands. Each is one file, and a row of all_commands[] in commands.c. */
#pragma once

#include "cli/command.h"

extern const struct command command_trace;
extern const struct command command_record;
extern const struct command command_report;
extern const struct command command_diff;
extern const struct command command_top;
extern const struct command command_watch;
extern const struct command command_flamegraph;
extern const struct command command_doctor;
extern const struct command command_generate;
