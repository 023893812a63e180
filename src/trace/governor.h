/* Reads what tracing has cost, and attaches or detaches the hooks as the budget decides. */
#pragma once

#include "trace/budget.h"
#include "trace/collector.h"

struct governor {
	struct budget budget; /* all zeros without one */
	uint64_t turn_ns;     /* when the hooks last came or went */

	/* Private. */
	const struct collector_plan *plan;
	uint64_t varying_due_ns;
};

struct governor governor_start(const struct collector_plan *plan, uint64_t now_ns);
/* Brings the budget up to this time, and returns whether the hooks should be attached. */
bool governor_review(struct governor *governor, uint32_t threads, uint64_t now_ns);
/* Reviews the budget, and acts on it. Returns whether the hooks have come or gone. */
bool governor_act(struct governor *governor, uint32_t threads, uint64_t now_ns);

static inline bool governor_is_sampling(const struct governor *governor)
{
	return governor->budget.allowed_cpus && !governor->budget.is_hooked;
}
