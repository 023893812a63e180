/* Reads the command line by the table of options. */
#pragma once

#include "cli/command.h"

/* argv[0] is skipped. Whether or not it succeeds, the settings must be cleared. */
bool parser_read(struct settings *settings, const struct command *command, int argc, char **argv,
		 GError **error);
