/* Lists the children of processes, their children, and so on. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Returns those that live now, but for lockprof itself and `roots`. Both arrays are of uint32_t. */
GArray *descendants_list(const GArray *roots);
/* Whether a descendant runs the program of one of the roots, as a server's workers do. */
bool descendants_is_worker(uint32_t pid, const GArray *roots);
