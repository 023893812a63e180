/* Writes --help, from a command and the table of options. */
#pragma once

#include "cli/command.h"

/* `commands` are all of them, up to a NULL. */
void help_write(FILE *out, const struct command *command, const struct command *const *commands);
