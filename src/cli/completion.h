/* Scripts that make a shell complete commands, options and their values. */
#pragma once

#include "cli/command.h"

void completion_write_bash(FILE *out, const struct command *const *commands);
void completion_write_zsh(FILE *out, const struct command *const *commands);
