#include "trace/governor.h"

#include <unistd.h>

/* The sampler keeps one period for this long. Each change loses half a period of CPU samples. */
#define VARYING_NS 500000000

static struct budget_reading read_spending(const struct collector_plan *plan, uint32_t threads,
					   uint64_t now_ns)
{
	const volatile struct sampler_board *board = tables_board(capture_tables(plan->capture));
	struct cost cost = capture_cost(plan->capture);
	uint64_t parked_ns = plan->goroutines ? goroutines_sampled_ns(plan->goroutines) : 0;

	return (struct budget_reading){ now_ns,
					cost.hooks_ns + cost.probes_ns,
					cost.other_ns - cost.probes_ns,
					board->lock_ns + board->spin_ns + parked_ns,
					board->unknown_ns,
					threads };
}

struct governor governor_start(const struct collector_plan *plan, uint64_t now_ns)
{
	struct governor governor = { .plan = plan };

	if (capture_may_sample(plan->capture))
		governor.budget =
			budget_start(trace_budget(plan->options) * sysconf(_SC_NPROCESSORS_ONLN),
				     read_spending(plan, 0, now_ns));
	return governor;
}

bool governor_review(struct governor *governor, uint32_t threads, uint64_t now_ns)
{
	return budget_review(&governor->budget, read_spending(governor->plan, threads, now_ns));
}

bool governor_act(struct governor *governor, uint32_t threads, uint64_t now_ns)
{
	const struct collector_plan *plan = governor->plan;
	bool wants_hooks = governor_review(governor, threads, now_ns);
	bool has_turned =
		wants_hooks != governor->budget.is_hooked &&
		(wants_hooks ? capture_hook(plan->capture) : capture_unhook(plan->capture));

	if (has_turned) {
		budget_note_turn(&governor->budget);
		governor->turn_ns = now_ns;
		if (plan->goroutines)
			goroutines_follow_hooks(plan->goroutines, wants_hooks);
	}
	if (has_turned || (governor_is_sampling(governor) && now_ns >= governor->varying_due_ns)) {
		capture_set_clocks(plan->capture, budget_is_calm(&governor->budget));
		governor->varying_due_ns = now_ns + VARYING_NS;
	}
	return has_turned;
}
