/* --help, from a command and the table of options. */
#pragma once

#include "cli/command.h"

void help_write(FILE *out, const struct command *command);
