/*
 * Knows which descendants of the processes that -p names are traced, and counts the others so that
 * a report can mention them. The kernel side decides the same by itself: see task_is_descendant().
 */
#pragma once

#include "capture/options.h"
#include "capture/sideband.h"
#include "resolve/catalog/processes.h"

struct offspring;

/* `roots` is of uint32_t, and may be empty. Both arguments must outlive it. */
struct offspring *offspring_create(const struct trace_options *options, const GArray *roots);
void offspring_destroy(struct offspring *offspring);

enum descent offspring_descent(const struct offspring *offspring, bool has_command);
/* Call it once, when events have begun to come. The caller unrefs the array of uint32_t. */
GArray *offspring_list_traced(struct offspring *offspring);
void offspring_update(struct offspring *offspring, const struct sideband_event *event);
/* Returns false only for a worker that has turned to another program. */
bool offspring_is_traced(const struct offspring *offspring, uint32_t pid);
/* Counts those that were alive at the start, and all since. */
uint32_t offspring_count_untraced(const struct offspring *offspring);
