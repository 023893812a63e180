/* Says which locks the traced programs have that no wait can show. */
#pragma once

#include "resolve/catalog/catalog.h"

/* The warnings are of GAP_UNSEEN. */
void unseen_warn(struct catalog *catalog, bool has_uprobes, struct profile *profile);
