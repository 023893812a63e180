/* Writes the man page, lockprof(1). */
#pragma once

#include "cli/command.h"

/* `commands` ends in NULL, and begins with the one that has no name. */
void man_write(FILE *out, const struct command *const *commands);
