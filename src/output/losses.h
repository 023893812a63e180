/* Says what a trace failed to record, and whether that is enough to matter. */
#pragma once

#include "analysis/results.h"

/* A few sentences, to be freed; NULL if all the time was traced, and nothing lost. */
char *losses_describe(const struct profile *profile);
/* The same for the child processes that the trace left out. */
char *losses_describe_children(const struct profile *profile);
/* Whether enough was lost to change what the report says. */
bool losses_matter(const struct report *report);
