/* Matches a name against a list of patterns. */
#pragma once

#include <stdbool.h>

/*
 * `patterns` must be a literal, with a space between each two. In one, `*` is any text and `?` any
 * character. A NULL name matches nothing. For one thread only: compiled lists are kept unlocked.
 */
bool patterns_match(const char *patterns, const char *name);
