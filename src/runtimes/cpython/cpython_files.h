/*
 * What the file name in a Python code object says of the code.
 *
 * The name is usually a whole path. But PyInstaller and its like give only the part that follows
 * from the module's name, such as "threading.py" or "logging/__init__.py".
 */
#pragma once

#include <stdbool.h>

/*
 * As patterns_match(), but a name with no leading folder is matched as if a slash came before it.
 */
bool cpython_file_matches(const char *patterns, const char *file);
/* Whether it is part of the standard library. Both functions take NULL. */
bool cpython_file_is_library(const char *file);
