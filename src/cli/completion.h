/*
 * Writes the scripts that make a shell complete commands, options and their values. `commands` ends
 * in NULL, and begins with the one that has no name.
 */
#pragma once

#include "cli/command.h"

void completion_write_bash(FILE *out, const struct command *const *commands);
void completion_write_zsh(FILE *out, const struct command *const *commands);
