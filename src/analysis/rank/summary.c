/*
 * The total, the count, the longest and the histogram are summed apart, and can disagree. A wait
 * that began before a slice adds time to it but no count, and a bucket tells a length only roughly.
 * So the figures are settled together here. The longest is exact, and stays. The average must be
 * one that the histogram allows. Each percentile starts at the middle of its bucket, and moves
 * within that only as far as the average demands.
 */
#include "analysis/rank/summary.h"

#include "base/arithmetic.h"
#include "bpf/abi/bucket.h"

/* This is the bucket of UINT64_MAX. Only a damaged recording has a later one. */
#define LAST_BUCKET 251

/* A length that is known to lie between two bounds. */
struct estimate {
	double least_ns;
	double ns;
	double most_ns;
};

static double count_in(const struct histogram_bin *bin)
{
	return (double)MAX(bin->count, 0);
}

static struct estimate estimate_bucket(uint32_t bucket, uint64_t max_ns)
{
	uint32_t at = MIN(bucket, LAST_BUCKET);
	uint64_t least_ns = MIN(bucket_floor_ns(at), max_ns);
	uint64_t most_ns = at < LAST_BUCKET ? MIN(bucket_floor_ns(at + 1) - 1, max_ns) : max_ns;
	uint64_t middle_ns = least_ns + (most_ns - least_ns) / 2;

	return (struct estimate){ (double)least_ns, (double)middle_ns, (double)most_ns };
}

/* The rank-th shortest of `count` lengths, from 1. */
static struct estimate estimate_rank(const struct histogram *histogram, uint64_t rank,
				     uint64_t count, uint64_t max_ns)
{
	double seen = 0;

	for (uint32_t i = 0; rank < count && i < histogram->length; i++) {
		seen += count_in(&histogram->bins[i]);
		if (seen >= (double)rank)
			return estimate_bucket(histogram->bins[i].bucket, max_ns);
	}
	return (struct estimate){ (double)max_ns, (double)max_ns, (double)max_ns };
}

/* The sum of all the lengths, of which the last is the longest. */
static struct estimate estimate_total(const struct histogram *histogram, uint64_t count,
				      uint64_t max_ns)
{
	struct estimate total = estimate_rank(histogram, count, count, max_ns);
	double left = (double)(count - 1);

	for (uint32_t i = 0; i < histogram->length; i++) {
		struct estimate each = estimate_bucket(histogram->bins[i].bucket, max_ns);
		double taken = MIN(count_in(&histogram->bins[i]), left);

		total.least_ns += taken * each.least_ns;
		total.ns += taken * each.ns;
		total.most_ns += taken * each.most_ns;
		left -= taken;
	}
	return total;
}

/* Moves an estimate that stands for `count` lengths, to add to their sum. Returns what is left. */
static double move(struct estimate *estimate, double count, double more_ns)
{
	double before_ns = estimate->ns;

	if (count <= 0)
		return more_ns;
	estimate->ns = CLAMP(before_ns + more_ns / count, estimate->least_ns, estimate->most_ns);
	return more_ns - (estimate->ns - before_ns) * count;
}

static uint64_t rank_of(uint64_t count, unsigned percent)
{
	return count - scale(count, 100 - percent, 100);
}

/*
 * The sum is greatest if each length is as long as the next percentile, and least if it is as
 * short as the one before. The percentile that weighs more moves first, as it has less far to go.
 */
static void fit_percentiles(struct estimate *p50, struct estimate *p99, uint64_t count,
			    double total_ns, double max_ns)
{
	double lower = (double)rank_of(count, 50), upper = (double)(count - rank_of(count, 99));
	double middle = (double)count - lower - upper;
	double lack_ns = total_ns - (lower * p50->ns + middle * p99->ns + upper * max_ns);
	double excess_ns = middle * p50->ns + upper * p99->ns + max_ns - total_ns;

	if (lack_ns > 0)
		move(p50, lower, move(p99, middle, lack_ns));
	else if (excess_ns > 0 && upper * p99->ns > middle * p50->ns)
		move(p50, middle, move(p99, upper, -excess_ns));
	else if (excess_ns > 0)
		move(p99, upper, move(p50, middle, -excess_ns));
}

static uint64_t at_most(double ns, uint64_t most_ns)
{
	return ns < (double)most_ns ? (uint64_t)ns : most_ns;
}

struct summary summary_find(const struct histogram *histogram, uint64_t total_ns, uint64_t count,
			    uint64_t max_ns)
{
	uint64_t avg_ns = scale(total_ns, 1, count), binned = 0;

	for (uint32_t i = 0; i < histogram->length; i++)
		binned += MAX(histogram->bins[i].count, 0);
	if (!binned || !max_ns)
		return (struct summary){ .avg_ns = max_ns ? MIN(avg_ns, max_ns) : avg_ns };

	struct estimate total = estimate_total(histogram, binned, max_ns);
	struct estimate p50 = estimate_rank(histogram, rank_of(binned, 50), binned, max_ns);
	struct estimate p99 = estimate_rank(histogram, rank_of(binned, 99), binned, max_ns);
	double measured_ns = count ? (double)total_ns * ((double)binned / (double)count) : 0;

	if (measured_ns >= total.least_ns && measured_ns <= total.most_ns)
		total.ns = measured_ns;
	else
		avg_ns = at_most(total.ns / (double)binned, max_ns);
	fit_percentiles(&p50, &p99, binned, total.ns, (double)max_ns);

	uint64_t p99_ns = at_most(p99.ns, max_ns);

	return (struct summary){ MIN(avg_ns, max_ns), at_most(p50.ns, p99_ns), p99_ns };
}
