#include "trace/totals.h"

#include "base/each.h"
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

static void multiply(uint64_t *sum, double factor)
{
	*sum = (uint64_t)(2 * factor * *sum + 1) / 2;
}

static void fit_lock(const struct lock *lock, double factor)
{
	FOR_EACH_POINTER (struct wait_row, row, lock->waits) {
		struct wait_stats *stats = &row->stats;
		uint64_t *sums[] = { &stats->wait_ns,	&stats->estimated_ns, &stats->wakeup_ns,
				     &stats->contended, &stats->sleeps,	      &stats->retries,
				     &stats->failed };

		for (size_t sum = 0; sum < G_N_ELEMENTS(sums); sum++)
			multiply(sums[sum], factor);
	}
	FOR_EACH_POINTER (struct hold_row, row, lock->holds)
		multiply(&row->blame_ns, factor);
	FOR_EACH_POINTER (struct activity_row, row, lock->activities)
		multiply(&row->blame_ns, factor);
}

/*
 * The weights of a budget's stretches are set beforehand, so they stand for about the profile's
 * duration, and less so where it ended early. This scales its sums from `represented_ns` to that.
 */
static void fit_to_duration(struct profile *profile, uint64_t represented_ns)
{
	double factor = represented_ns ? (double)profile->duration_ns / represented_ns : 1;

	FOR_EACH_POINTER (const struct lock, lock, profile->locks)
		if (!lock_traits(&lock->info)->parks_tasks)
			fit_lock(lock, factor);
	FOR_EACH_POINTER (struct time_row, row, profile->times) {
		multiply(&row->time_ns, factor);
		multiply(&row->runqueue_ns, factor);
		multiply(&row->count, factor);
	}
	FOR_EACH_POINTER (struct usage_row, row, profile->usages)
		for (int use = 0; use < USE_COUNT; use++)
			multiply(&row->spent_ns[use], factor);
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
