/* Says which locks the traced programs have that no wait can show. */
#pragma once

#include "resolve/catalog.h"

/* The warnings begin with WARNING_UNSEEN. */
void unseen_warn(struct catalog *catalog, struct profile *profile);
