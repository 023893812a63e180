/* Checks the names that are given to --type. */
#pragma once

#include "analysis/filter.h"

/*
 * Each type must be one that lockprof knows, or that one of the `count` profiles holds: a recording
 * may come from another version. The error lists the valid ones.
 */
bool filter_check_types(const struct filter *filter, const struct profile *const *profiles,
			size_t count, GError **error);
