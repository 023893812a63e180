/*
 * The collector's edges carry sums since the trace began, so a slice gets the difference from the
 * edge before. If the hooks rested during it, its rows are also scaled to its true length.
 */
#include "trace/totals.h"

#include "profile/row_kinds.h"
#include "profile/traits.h"

static void add_losses(struct lost *lost, const struct lost *before, const struct lost *now)
{
	lost->events += now->events - before->events;
	lost->stacks += now->stacks - before->stacks;
	lost->wait_ns += now->wait_ns - before->wait_ns;
	lost->recursion_misses += now->recursion_misses - before->recursion_misses;
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		lost->layer_ns[layer] += now->layer_ns[layer] - before->layer_ns[layer];
}

static void fit_row(void *factor, const struct row_kind *kind, void *row)
{
	const struct lock *lock = row_lock(kind, row);

	if (!lock || !lock_traits(&lock->info)->parks_tasks)
		row_scale(kind, row, *(const double *)factor);
}

/*
 * The weights of a budget's stretches are set beforehand, so they stand for about the profile's
 * duration, and less so where it ended early. This scales its sums from `represented_ns` to that.
 */
static void fit_to_duration(struct profile *profile, uint64_t represented_ns)
{
	double factor = represented_ns ? (double)profile->duration_ns / represented_ns : 1;

	profile_visit_rows(profile, fit_row, &factor);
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
	slice->rested_ns =
		MIN(edge->pacing.rested_ns - totals->pacing.rested_ns, slice->duration_ns);
	if (slice->rested_ns)
		fit_to_duration(slice, edge->pacing.represented_ns - totals->pacing.represented_ns);
	*totals = (struct totals){ edge->lost, edge->pacing, cost,
				   totals->switched_on_ns + slice->duration_ns };
}
