/* Turns a plan into the settings of the BPF programs. */
#pragma once

#include "capture/capture.h"

/* Overwrites all of `config`. Returns false, and sets `error`, if a setting cannot be used. */
bool setup_configure(const struct capture_plan *plan, int cpus, struct config *config,
		     GError **error);

static inline bool setup_times_kernel_holds(const struct capture_plan *plan)
{
	return plan->options->holds &&
	       (plan->features->has[FEATURE_FENTRY] || plan->features->has[FEATURE_KPROBES]);
}
