/* Matches a name against a list of patterns. */
#pragma once

#include <stdbool.h>

/* `patterns` has a space between each two; in one, `*` is any text. NULL matches nothing. */
bool patterns_match(const char *patterns, const char *name);
