#pragma once

#include "cli/command.h"

/* lockprof(1), in roff. */
void man_write(FILE *out, const struct command *const *commands);
