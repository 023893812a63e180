/* What a trace failed to record, in words. */
#pragma once

#include "analysis/results.h"

/* One or two sentences, to be freed; NULL if nothing was lost. */
char *losses_describe(const struct lost *lost);
/* The same for the child processes that the trace left out. */
char *losses_describe_children(const struct profile *profile);
/* Whether enough was lost to change what the report says. */
bool losses_matter(const struct report *report);
