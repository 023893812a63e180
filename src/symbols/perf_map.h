/* Gives the names that a JIT compiler has written for its code in /tmp/perf-PID.map. */
#pragma once

#include <stdint.h>

#include "symbols/root.h"
#include "symbols/warnings.h"

/* Call it while the process lives, to learn the id that it knows itself by. It reads no map yet. */
struct perf_map *perf_map_create(uint32_t pid);
struct perf_map *perf_map_ref(struct perf_map *map);
void perf_map_unref(struct perf_map *map);
/* Reads the map anew if it has changed. Names that were found before stay valid. */
void perf_map_refresh(struct perf_map *map, struct root *root, struct warnings *warnings);
const char *perf_map_find(const struct perf_map *map, uint64_t address);
