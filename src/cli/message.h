/* One line on standard error. The text may hold untrusted names. */
#pragma once

#include <glib.h>

void message_error(const char *text);
void message_warning(const char *text);
/* Those that are not yet in the set `given`, which starts as NULL and is the caller's to free. */
void message_new_warnings(GHashTable **given, const GPtrArray *warnings);
