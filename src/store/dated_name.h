/* Names the recordings that nobody has named, as in watch-20260314T092653.589Z.lockprof. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A path that is not taken, to be freed. `epoch_ns` is since 1970; names sort by it. */
char *dated_name_path(const char *folder, const char *prefix, uint64_t epoch_ns);
bool dated_name_matches(const char *name, const char *prefix);
