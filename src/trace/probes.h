/* Keeps the probes of --holds, --lock-order, --switch-on and --switch-off in the targets. */
#pragma once

#include "capture/capture.h"
#include "symbols/symbols.h"

struct probes;

/* It owns none of its arguments. */
struct probes *probes_create(struct capture *capture, struct symbols *symbols,
			     const struct trace_options *options);
void probes_destroy(struct probes *probes);

/*
 * For each target, before the trace begins. `program` is the path that a COMMAND is about to run,
 * or NULL.
 */
bool probes_add_target(struct probes *probes, uint32_t pid, const char *program, GError **error);
/* After those: fails if a function that was asked for is in none of them. */
bool probes_check_functions(struct probes *probes, GError **error);

/* Probes the files that a running process has newly mapped. */
void probes_update(struct probes *probes, uint32_t pid, struct space *space);
/* Takes them out of the processes that have ended. */
void probes_sweep(struct probes *probes);
/* Says what they may have missed. */
void probes_describe(const struct probes *probes, struct profile *slice);
