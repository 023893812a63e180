/*
 * Prints errors and warnings, each as one line on standard error. A text may hold untrusted names.
 */
#pragma once

#include <glib.h>

void message_error(const char *text);
void message_warning(const char *text);
/* Prints a profile's warnings, but for those that its report gives itself. */
void message_warnings(const GArray *warnings);
/* The same for those that are not yet in the set `given`, which starts as NULL and is the caller's
 * to free. */
void message_new_warnings(GHashTable **given, const GArray *warnings);
