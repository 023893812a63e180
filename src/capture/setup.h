/* Turns a plan into the settings of the BPF programs, and chooses those that it needs. */
#pragma once

#include "capture/capture.h"

bool setup_configure(const struct capture_plan *plan, int cpus, struct config *config,
		     GError **error);
/* Once the skeleton's config is complete. */
void setup_choose_programs(const struct capture_plan *plan, struct lockprof_bpf *skeleton,
			   bool has_spare_events);

static inline bool setup_times_kernel_holds(const struct capture_plan *plan)
{
	return plan->options->holds &&
	       (plan->features->has[FEATURE_FENTRY] || plan->features->has[FEATURE_KPROBES]);
}
