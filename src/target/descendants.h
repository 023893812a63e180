/* Lists the children of processes, their children, and so on. */
#pragma once

#include <glib.h>

/* Returns those that live now, but for lockprof itself and `roots`. Both arrays are of uint32_t. */
GArray *descendants_list(const GArray *roots);
