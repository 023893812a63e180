/*
 * A row counts as an estimate if the hooks were detached for a time, or most of its wait is
 * sampled.
 */
#include "analysis/rank/measures.h"

#include <math.h>

#include "analysis/rank/summary.h"
#include "base/arithmetic.h"

/* 95% of estimates lie within this many standard deviations of the truth. */
#define DEVIATIONS 1.96
#define NS_PER_US 1000
/*
 * Against programs' own clocks, sampled time is off by about this much for each wait, and within
 * these parts of the total, however long the trace is. The figures are measured. A likely cause is
 * that a tick wakes idle CPUs, and so hastens the wake-ups that it is about to look at.
 */
#define BIAS_PER_WAIT_NS 10000.0
#define LEAST_BIAS 0.01
#define MOST_BIAS 0.05

const char *const sort_key_names[SORT_KEY_COUNT] = {
	"wait_total", "wait_max", "wait_avg", "wait_p99", "contended", "gain",
};

static uint64_t find_error_ns(const struct wait_stats *stats, const struct profile *profile)
{
	uint64_t sampled_ns =
		scale(stats->wait_ns, profile->rested_ns, MAX(profile->duration_ns, 1));
	double bias = BIAS_PER_WAIT_NS * stats->contended / MAX(stats->wait_ns, 1);

	/* The variance knows nothing of threads that were not sampled at all. */
	if (!stats->variance_us2 || profile_find_gap(profile, GAP_UNSEEN))
		return 0;
	return hypot(DEVIATIONS * NS_PER_US * sqrt(stats->variance_us2),
		     CLAMP(bias, LEAST_BIAS, MOST_BIAS) * sampled_ns);
}

void measures_derive(struct report_lock *entry, const struct profile *profile)
{
	struct wait_stats *stats = &entry->stats;

	stats->estimated_ns = MIN(stats->estimated_ns, stats->wait_ns);
	entry->estimated = profile->rested_ns || stats->variance_us2 ||
			   stats->estimated_ns > stats->wait_ns / 2;
	entry->error_ns = find_error_ns(stats, profile);
	entry->is_error_known = entry->error_ns || !(profile->rested_ns || stats->estimated_ns);

	/* Sampled time has no count of acquisitions, so it has no place in their average. */
	struct summary summary =
		summary_find(&stats->histogram, stats->wait_ns - stats->estimated_ns,
			     stats->contended, stats->max_ns);

	entry->avg_ns = summary.avg_ns;
	entry->p50_ns = summary.p50_ns;
	entry->p99_ns = summary.p99_ns;
}

static uint64_t sort_value(const struct report_lock *entry, enum sort_key key)
{
	const uint64_t values[SORT_KEY_COUNT] = {
		[SORT_TOTAL] = entry->stats.wait_ns,
		[SORT_MAX] = entry->stats.max_ns,
		[SORT_AVG] = entry->avg_ns,
		[SORT_P99] = entry->p99_ns,
		[SORT_CONTENDED] = entry->stats.contended,
		[SORT_GAIN] = entry->gain.factor * 1000,
	};

	return values[key];
}

int measures_compare(const struct report_lock *a, const struct report_lock *b, enum sort_key key)
{
	int order = descending(sort_value(a, key), sort_value(b, key));

	return order ? order : descending(a->stats.wait_ns, b->stats.wait_ns);
}
