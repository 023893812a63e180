/*
 * After each period, what the hooks cost is compared with what the budget leaves for them. An
 * excess first makes them lean, so that they take fewer stacks. If that is not enough, the weight
 * rises.
 */
#include "trace/budget.h"

#include <glib.h>

#include "base/arithmetic.h"

/* The aim lies below the limit, as the next period is not quite like the last. */
#define AIM 0.9
/* The hooks get this much of the budget even if all of it is taken by what rests cannot save. */
#define LEAST_ROOM 0.15
/* A burst may use this long a time's budget at once. Each new stack costs most when first met. */
#define BURST_NS NS_PER_S
/* Lean hooks cost no less than this part of full ones. */
#define LEAN_PARTS 3

/* Reading a program's symbols takes much time, but only once. So the least of late counts. */
static double lasting_fixed_cpus(const struct budget *budget)
{
	double least = budget->fixed_cpus[0];

	for (int i = 1; i < BUDGET_PERIODS; i++)
		least = MIN(least, budget->fixed_cpus[i]);
	return least;
}

void budget_review(struct budget *budget, struct spending spending)
{
	double room_cpus, hook_cpus, needed;

	if (!spending.traced_ns || !spending.period_ns)
		return;
	budget->fixed_cpus[budget->periods++ % BUDGET_PERIODS] =
		(double)spending.fixed_ns / spending.period_ns;
	room_cpus = MAX(AIM * budget->allowed_cpus - lasting_fixed_cpus(budget),
			LEAST_ROOM * budget->allowed_cpus);
	hook_cpus = (double)spending.hooks_ns / spending.traced_ns;
	/* One short stretch says little of the next. */
	budget->hook_cpus = budget->weight > 1 ? (budget->hook_cpus + hook_cpus) / 2 : hook_cpus;
	needed = budget->hook_cpus / room_cpus;
	budget->excess_ns =
		MAX(0, budget->excess_ns + spending.hooks_ns - room_cpus * spending.period_ns);
	if (budget->weight == 1 && budget->excess_ns < budget->allowed_cpus * BURST_NS) {
		budget->is_lean = budget->excess_ns || (budget->is_lean && needed * LEAN_PARTS > 1);
		return;
	}
	budget->excess_ns = 0;
	if (budget->is_lean || needed > LEAN_PARTS)
		budget->weight = MIN(needed + 1, BUDGET_MOST_WEIGHT);
	budget->is_lean = true;
}
