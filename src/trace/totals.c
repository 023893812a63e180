/*
 * The collector's edges carry sums since the trace began, so a slice gets the difference from the
 * edge before.
 */
#include "trace/totals.h"

static void add_losses(struct lost *lost, const struct lost *before, const struct lost *now)
{
	lost->events += now->events - before->events;
	lost->stacks += now->stacks - before->stacks;
	lost->wait_ns += now->wait_ns - before->wait_ns;
	lost->recursion_misses += now->recursion_misses - before->recursion_misses;
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		lost->layer_ns[layer] += now->layer_ns[layer] - before->layer_ns[layer];
}

void totals_advance(struct totals *totals, struct profile *slice, const struct edge *edge,
		    struct cost cost)
{
	uint64_t on_ns = edge->switched_on_ns - MIN(totals->switched_on_ns, edge->switched_on_ns);
	uint64_t hooks_ns = cost.hooks_ns - totals->cost.hooks_ns;

	add_losses(&slice->lost, &totals->lost, &edge->lost);
	slice->switched_off_ns = slice->duration_ns - MIN(on_ns, slice->duration_ns);
	slice->duration_ns -= slice->switched_off_ns;
	slice->cost_ns = hooks_ns + cost.other_ns - totals->cost.other_ns;
	if (slice->has_holds || slice->has_order)
		slice->probes_ns = hooks_ns + cost.probes_ns - totals->cost.probes_ns;
	slice->rested_ns = MIN(edge->unhooked_ns - totals->unhooked_ns, slice->duration_ns);
	*totals = (struct totals){ edge->lost, edge->unhooked_ns, cost,
				   totals->switched_on_ns + slice->duration_ns };
}
