/* Finds what a mistyped name was meant to be. */
#pragma once

#include <glib.h>

/* Returns up to three of `names` that are near to it, as "a, b or c", to be freed; or NULL. */
char *nearest_names(const char *typed, GPtrArray *names);
