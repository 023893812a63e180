/* Turns a linker's name into the programmer's. */
#pragma once

#include <stdbool.h>

bool demangle_is_mangled(const char *symbol);
/* These also drop symbol versions and the suffixes of compilers. The caller frees the result. */
char *demangle_function(const char *symbol);
char *demangle_variable(const char *symbol);
